//! Reads the files of a chart, and sorts them into metadata, values, templates and subcharts.

mod allowance;
pub(crate) mod archive;
mod content;
pub(crate) mod folder;
mod ignore;
mod metadata;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use go_template::Map;

pub(crate) use allowance::{Allowance, RawFiles};
pub(crate) use content::{Compressor, Content};
pub(crate) use metadata::Metadata;
pub use metadata::{Dependency, version_matches};

use crate::values::{self, ChartFolder, Schema};
use crate::{Error, HelmVersion, yaml};

const MAX_SUBCHART_DEPTH: usize = 16;

const SCHEMA_FILE: &str = "values.schema.json";

/// The files of one chart, with what has been read from them.
pub(crate) struct Package {
    /// Where the chart was read from, for messages.
    origin: String,
    pub(crate) helm: HelmVersion,
    pub(crate) metadata: Metadata,
    pub(crate) lock: Option<serde_json::Value>,
    /// Shared between renders, which take copies.
    pub(crate) defaults: Map,
    pub(crate) files: Vec<(String, Content)>,
    pub(crate) subcharts: Vec<Arc<Package>>,
    schema: OnceLock<Result<Schema, Error>>,
}

impl Package {
    pub(crate) fn assemble(
        raw: RawFiles,
        origin: &str,
        helm: HelmVersion,
        depth: usize,
        mut compressor: Option<&mut Compressor>,
        allowance: &mut Allowance,
    ) -> Result<Arc<Self>, Error> {
        if depth > MAX_SUBCHART_DEPTH {
            return Err(Error::file(origin, format_args!("subcharts are nested more than {MAX_SUBCHART_DEPTH} deep")));
        }
        let mut files = Vec::new();
        let mut nested = BTreeMap::<String, RawFiles>::new();
        for (name, bytes) in raw {
            match name.strip_prefix("charts/").filter(|_| !name.ends_with(".prov")) {
                Some(rest) if rest.starts_with(['_', '.']) => {}
                Some(rest) => {
                    let (subchart, inner) = rest.split_once('/').unwrap_or((rest, ""));
                    nested.entry(subchart.to_owned()).or_default().push((inner.to_owned(), bytes));
                }
                None if is_crd(&name) => {
                    let text = yaml::text(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes));
                    files.push((name, Content::Text(text.into())));
                }
                None => files.push((name, Content::Bytes(bytes))),
            }
        }

        let file = |name: &str| find(&files, name).map(|content| (format!("{origin}/{name}"), content.bytes()));
        let chart_file = file("Chart.yaml").ok_or_else(|| Error::file(origin, "Chart.yaml file is missing"))?;
        let metadata = Metadata::read(chart_file, file("requirements.yaml"))?;
        let defaults =
            file("values.yaml").map(|(path, bytes)| values::parse_defaults(&path, bytes, helm)).transpose()?;
        let lock = file("requirements.lock").or_else(|| file("Chart.lock")).map(|(path, bytes)| {
            yaml::text(bytes).and_then(|text| yaml::parse(&text)).map_err(|error| Error::yaml(path, bytes, &error))
        });
        let lock = lock.transpose()?;
        if let Some(compressor) = &mut compressor {
            files.iter_mut().for_each(|(_, content)| compressor.compress(content));
        }

        let mut subcharts = Vec::new();
        for (name, mut raw) in nested {
            let origin = format!("{origin}/charts/{name}");
            if name.ends_with(".tgz") {
                raw = archive::read(&raw[0].1[..], &origin, allowance)?;
            }
            subcharts.push(Self::assemble(raw, &origin, helm, depth + 1, compressor.as_deref_mut(), allowance)?);
        }
        let (origin, defaults) = (origin.to_owned(), defaults.unwrap_or_default());
        Ok(Arc::new(Self { origin, helm, metadata, lock, defaults, files, subcharts, schema: OnceLock::new() }))
    }

    /// The same files, read as another version of Helm reads them.
    pub(crate) fn for_helm(&self, helm: HelmVersion) -> Result<Arc<Self>, Error> {
        let parse =
            |file: &Content| values::parse_defaults(&format!("{}/values.yaml", self.origin), &file.read(), helm);
        Ok(Arc::new(Self {
            origin: self.origin.clone(),
            helm,
            metadata: self.metadata.clone(),
            lock: self.lock.clone(),
            defaults: find(&self.files, "values.yaml").map(parse).transpose()?.unwrap_or_default(),
            files: self.files.clone(),
            subcharts: self.subcharts.iter().map(|subchart| subchart.for_helm(helm)).collect::<Result<_, _>>()?,
            schema: OnceLock::new(),
        }))
    }

    pub(crate) fn templates(&self) -> impl Iterator<Item = (&str, &Content)> {
        self.files_where(is_template)
    }

    pub(crate) fn crds(&self) -> impl Iterator<Item = (&str, &Content)> {
        self.files_where(is_crd)
    }

    /// The files that templates see in `.Files`.
    pub(crate) fn plain_files(&self) -> impl Iterator<Item = (&str, &Content)> {
        self.files_where(|name| match name {
            "Chart.yaml" | "Chart.lock" | "values.yaml" | SCHEMA_FILE => false,
            "requirements.yaml" | "requirements.lock" => self.metadata.api_version == "v1",
            _ => !is_template(name),
        })
    }

    fn files_where(&self, is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = (&str, &Content)> {
        self.files.iter().map(|(name, content)| (name.as_str(), content)).filter(move |(name, _)| is_wanted(name))
    }

    pub(crate) fn schema_file(&self) -> Option<&Content> {
        find(&self.files, SCHEMA_FILE)
    }

    /// `top` is the chart that was loaded, whose files the schema may refer to.
    pub(crate) fn schema(&self, top: &Self) -> Result<Option<&Schema>, Error> {
        let Some(file) = self.schema_file() else { return Ok(None) };
        let compile = || {
            let mut folders = vec![self.json_files()];
            top.for_each_chart(&mut |chart| folders.push(chart.json_files()));
            Schema::compile(format!("{}/{SCHEMA_FILE}", self.origin), file.clone(), folders, self.helm)
        };
        self.schema.get_or_init(compile).as_ref().map(Some).map_err(Error::clone)
    }

    fn for_each_chart(&self, visit: &mut dyn FnMut(&Self)) {
        visit(self);
        self.subcharts.iter().for_each(|subchart| subchart.for_each_chart(visit));
    }

    fn json_files(&self) -> ChartFolder {
        let folder = self.origin.rsplit('/').next().unwrap_or_default();
        let files = self.files_where(|name| name.ends_with(".json"));
        ChartFolder {
            names: [folder.to_owned(), self.metadata.name.clone()],
            files: files.map(|(name, content)| (name.to_owned(), content.clone())).collect(),
        }
    }
}

fn is_template(name: &str) -> bool {
    name.starts_with("templates/")
}

fn is_crd(name: &str) -> bool {
    let extension = || name.rsplit_once('.').map_or("", |(_, extension)| extension);
    name.starts_with("crds/") && ["yaml", "yml", "json"].iter().any(|it| it.eq_ignore_ascii_case(extension()))
}

/// An archive may hold a name twice; the later file counts.
fn find<'a>(files: &'a [(String, Content)], wanted: &str) -> Option<&'a Content> {
    files.iter().rfind(|(name, _)| name == wanted).map(|(_, content)| content)
}
