//! Reads the files of a chart, and sorts them into metadata, values, templates and subcharts.

mod allowance;
pub(crate) mod archive;
pub(crate) mod folder;
mod ignore;
mod metadata;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use go_template::{Map, Str};

pub(crate) use allowance::{Allowance, RawFiles};
pub(crate) use metadata::Metadata;
pub use metadata::{Dependency, version_matches};

use crate::values::{self, Schema};
use crate::{Error, yaml};

const MAX_SUBCHART_DEPTH: usize = 16;

const SCHEMA_FILE: &str = "values.schema.json";

/// The files of one chart, with what has been read from them.
pub(crate) struct Package {
    /// Where the chart was read from, for messages.
    origin: String,
    pub(crate) metadata: Metadata,
    pub(crate) lock: Option<serde_json::Value>,
    /// Shared between renders, which take copies.
    pub(crate) defaults: Map,
    pub(crate) files: Vec<(String, Content)>,
    pub(crate) subcharts: Vec<Arc<Package>>,
    schema: OnceLock<Result<Schema, Error>>,
}

/// A file's bytes, held in the form in which renders share them.
pub(crate) enum Content {
    Template(Str),
    Crd(Arc<str>),
    Other(Arc<[u8]>),
}

impl Content {
    fn new(name: &str, bytes: Arc<[u8]>) -> Self {
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        if name.starts_with("templates/") {
            Self::Template(bytes.into())
        } else if name.starts_with("crds/")
            && ["yaml", "yml", "json"].iter().any(|it| it.eq_ignore_ascii_case(extension))
        {
            Self::Crd(yaml::text(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes)).into())
        } else {
            Self::Other(bytes)
        }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        match self {
            Self::Template(text) => text,
            Self::Crd(text) => text.as_bytes(),
            Self::Other(bytes) => bytes,
        }
    }
}

impl Package {
    pub(crate) fn assemble(
        raw: RawFiles,
        origin: &str,
        depth: usize,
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
                None => {
                    let content = Content::new(&name, bytes);
                    files.push((name, content));
                }
            }
        }

        let file = |name: &str| find(&files, name).map(|bytes| (format!("{origin}/{name}"), bytes));
        let chart_file = file("Chart.yaml").ok_or_else(|| Error::file(origin, "Chart.yaml file is missing"))?;
        let metadata = Metadata::read(chart_file, file("requirements.yaml"))?;
        let defaults = file("values.yaml").map(|(path, bytes)| values::parse_defaults(&path, bytes)).transpose()?;
        let lock = file("requirements.lock").or_else(|| file("Chart.lock")).map(|(path, bytes)| {
            yaml::text(bytes).and_then(|text| yaml::parse(&text)).map_err(|error| Error::yaml(path, bytes, &error))
        });
        let lock = lock.transpose()?;

        let mut subcharts = Vec::new();
        for (name, mut raw) in nested {
            let origin = format!("{origin}/charts/{name}");
            if name.ends_with(".tgz") {
                raw = archive::read(&raw[0].1[..], &origin, allowance)?;
            }
            subcharts.push(Self::assemble(raw, &origin, depth + 1, allowance)?);
        }
        let (origin, defaults) = (origin.to_owned(), defaults.unwrap_or_default());
        Ok(Arc::new(Self { origin, metadata, lock, defaults, files, subcharts, schema: OnceLock::new() }))
    }

    pub(crate) fn templates(&self) -> impl Iterator<Item = (&str, &Str)> {
        self.files.iter().filter_map(|(name, content)| match content {
            Content::Template(text) => Some((name.as_str(), text)),
            _ => None,
        })
    }

    /// The files that templates see in `.Files`.
    pub(crate) fn plain_files(&self) -> impl Iterator<Item = (&str, Arc<[u8]>)> {
        self.files.iter().filter_map(|(name, content)| match (name.as_str(), content) {
            ("Chart.yaml" | "Chart.lock" | "values.yaml" | SCHEMA_FILE, _) | (_, Content::Template(_)) => None,
            ("requirements.yaml" | "requirements.lock", _) if self.metadata.api_version != "v1" => None,
            (name, Content::Crd(text)) => Some((name, Arc::clone(text).into())),
            (name, Content::Other(bytes)) => Some((name, Arc::clone(bytes))),
        })
    }

    pub(crate) fn schema_text(&self) -> Option<&[u8]> {
        find(&self.files, SCHEMA_FILE)
    }

    pub(crate) fn schema(&self) -> Result<Option<&Schema>, Error> {
        let compile =
            |text| self.schema.get_or_init(|| Schema::compile(&format!("{}/{SCHEMA_FILE}", self.origin), text));
        self.schema_text().map(|text| compile(text).as_ref().map_err(Error::clone)).transpose()
    }
}

/// An archive may hold a name twice; the later file counts.
fn find<'a>(files: &'a [(String, Content)], wanted: &str) -> Option<&'a [u8]> {
    files.iter().rfind(|(name, _)| name == wanted).map(|(_, content)| content.bytes())
}
