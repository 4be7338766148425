//! The files of a catalog. They may be laid out in any way, as YAML or JSON, so one that `opm` wrote can be continued.

use helm_chart::yaml;
use serde_json::{Value, json};

use super::FOLDER;
use crate::json::{self, Object};
use crate::scaffold::Error;
use crate::scaffold::changes::Changes;
use crate::scaffold::manifests::safe_name;

/// A catalog, as far as it is about one package. The documents of other packages are passed through.
pub struct Catalog {
    package: String,
    files: Vec<File>,
}

struct File {
    path: String,
    as_read: Vec<Value>,
    documents: Vec<Value>,
}

impl Catalog {
    pub fn read(changes: &Changes, package: &str) -> Result<Self, Error> {
        let mut files = Vec::new();
        for path in changes.list(FOLDER)? {
            if [".yaml", ".yml", ".json"].iter().any(|extension| path.ends_with(extension)) {
                let documents = changes.documents(&path)?;
                files.push(File { path, as_read: documents.clone(), documents });
            }
        }
        Ok(Self { package: package.to_owned(), files })
    }

    pub fn all(&self, schema: &str) -> impl Iterator<Item = &Value> {
        self.files.iter().flat_map(|file| &file.documents).filter(move |document| self.is_of(schema, document))
    }

    pub fn find(&self, schema: &str, name: &str) -> Option<&Value> {
        self.all(schema).find(|document| document["name"] == name)
    }

    /// A new bundle gets a file of its own, so that a release only adds to what Git tracks.
    pub fn get_or_add(&mut self, schema: &str, name: &str) -> &mut Object {
        let is_wanted = |document: &Value| self.is_of(schema, document) && document["name"] == name;
        let mut files = self.files.iter().enumerate();
        let found = files.find_map(|(index, file)| Some((index, file.documents.iter().position(is_wanted)?)));
        let (file, document) = found.unwrap_or_else(|| self.add(schema, name));
        json::map_at(&mut self.files[file].documents[document], &[])
    }

    /// Only a file whose documents have changed is written, so the others keep their comments.
    pub fn write(self, changes: &mut Changes) -> Result<(), Error> {
        for File { path, documents, .. } in self.files.into_iter().filter(|file| file.documents != file.as_read) {
            let is_json = path.ends_with(".json");
            let print =
                |it: &Value| if is_json { format!("{it:#}\n") } else { format!("---\n{}", yaml::to_string(it)) };
            changes.edit(&path, documents.iter().map(print).collect())?;
        }
        Ok(())
    }

    fn is_of(&self, schema: &str, document: &Value) -> bool {
        let key = if schema == "olm.package" { "name" } else { "package" };
        document["schema"] == schema && document[key] == self.package
    }

    /// Returns the position of the file, and of the new document in it.
    fn add(&mut self, schema: &str, name: &str) -> (usize, usize) {
        let stem = if schema == "olm.bundle" { safe_name(name) } else { "package".to_owned() };
        let path = format!("{FOLDER}/{}/{stem}.yaml", self.package);
        let file = self.files.iter().position(|file| file.path == path).unwrap_or_else(|| {
            self.files.push(File { path, as_read: Vec::new(), documents: Vec::new() });
            self.files.len() - 1
        });
        let mut document = json!({"schema": schema, "name": name});
        if schema != "olm.package" {
            document["package"] = json!(self.package);
        }
        self.files[file].documents.push(document);
        (file, self.files[file].documents.len() - 1)
    }
}
