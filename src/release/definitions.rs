//! A chart's `crds/`. They are created before anything else, and never deleted.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use helm_chart::{Chart, Crd};
use serde_json::Value;

use super::error::During;
use super::manifest::{self, Document, Object};
use super::marks::Purpose;
use super::{Error, Release, Wait};
use crate::cluster::{ApiResource, Catalog, ObjectRef, Schema, Write, merge};
use crate::digest::Digest;
use crate::json;
use crate::sync::backoff;
use crate::watches::CrdPolicy;

/// What each file in `crds/` defines, subcharts' too, so that megabytes need not be parsed for every release.
#[derive(Default)]
pub struct Definitions {
    /// By the digest of the file. `None` if it holds anything but CRDs, or cannot be read.
    kinds: HashMap<Digest, Option<Vec<Arc<ApiResource>>>>,
}

impl Definitions {
    pub fn of(chart: &Chart) -> Self {
        let mut definitions = Self::default();
        for (_, bytes) in chart.files().filter(|(path, _)| path.starts_with("crds/")) {
            let documents = manifest::parse(&String::from_utf8_lossy(bytes), "").ok();
            let only_crds = documents.filter(|documents| documents.iter().all(|document| !document.defines.is_empty()));
            let kinds =
                only_crds.map(|documents| documents.into_iter().flat_map(|document| document.defines).collect());
            definitions.kinds.insert(Digest::of([bytes]), kinds);
        }
        chart.subcharts().for_each(|subchart| definitions.kinds.extend(Self::of(subchart).kinds));
        definitions
    }

    /// Every kind that the chart can define, whichever subcharts are on.
    pub fn all(&self) -> impl Iterator<Item = &Arc<ApiResource>> {
        self.kinds.values().flatten().flatten()
    }

    /// Whether `object` is one of these CRDs, as when a chart has moved it here from its templates.
    pub fn includes(&self, object: &ObjectRef) -> bool {
        let is_named = |kind: &Arc<ApiResource>| object.name == format!("{}.{}", kind.plural, kind.group());
        object.resource.kind == "CustomResourceDefinition" && self.all().any(is_named)
    }

    /// The documents in `files` that `policy` has us write. Existing roles cannot read CRDs, so discovery says which exist.
    pub fn due(&self, files: &[Crd], policy: CrdPolicy, catalog: &Catalog) -> Result<Vec<Document>, Error> {
        let exists = |kinds: &[Arc<ApiResource>]| {
            policy == CrdPolicy::Create
                && kinds.iter().all(|kind| catalog.find_any(&kind.api_version, &kind.kind).is_some())
        };
        let mut due = Vec::new();
        for file in files.iter().filter(|_| policy != CrdPolicy::Skip) {
            if !self.kinds.get(&Digest::of([file.text.as_bytes()])).and_then(Option::as_deref).is_some_and(exists) {
                let documents = manifest::parse(&file.text, &file.path)?;
                due.extend(
                    documents.into_iter().filter(|document| document.defines.is_empty() || !exists(&document.defines)),
                );
            }
        }
        Ok(due)
    }
}

impl Release<'_> {
    /// Writes the definitions, and says what to wait for if the server does not serve their kinds yet.
    pub(super) async fn define(&mut self, definitions: &[Object]) -> Result<Option<Wait>, Error> {
        for definition in definitions {
            self.write_definition(definition).await?;
        }
        let kinds = || definitions.iter().flat_map(|definition| &definition.document.defines);
        let unserved =
            |catalog: &Catalog| kinds().find(|kind| catalog.find(&kind.api_version, &kind.kind).is_none()).cloned();
        let discovery = &self.site.cluster.discovery;
        if unserved(&discovery.catalog()).is_some()
            && let Some(kind) = unserved(&*discovery.refresh(Duration::ZERO).await.during("read", "discovery")?)
        {
            self.following.polls += 1;
            let limit = Some(backoff(Duration::from_millis(200), Duration::from_secs(60), self.following.polls));
            let message =
                format!("waiting for the cluster to serve {} {}, which crds/ defines", kind.api_version, kind.kind);
            return Ok(Some(Wait { reason: "WaitingForCRDs", message, limit }));
        }
        self.following.polls = 0;
        Ok(None)
    }

    async fn write_definition(&self, definition: &Object) -> Result<(), Error> {
        let (handle, new) = (&definition.handle, self.shaper().fresh(definition, Purpose::Definition));
        let live = match self.watch.crds {
            CrdPolicy::Upgrade => self.api.get_as::<Value>(handle).await.during("read", handle)?,
            _ => None,
        };
        let Some(live) = live else {
            return match self.api.create(handle, json::bytes(&new), Write::Real).await {
                Err(error) if error.is(409) => Ok(()),
                created => created.map(drop).during("create", handle),
            };
        };
        let schema = self.site.cluster.schema(&handle.resource).await.during("read the schema of", handle)?;
        let merged = upgraded_definition(&definition.document, &live, &schema);
        if merged != live {
            self.patch(handle, &live, &merged, Write::Real).await?;
        }
        Ok(())
    }
}

/// Releases share a CRD, so it keeps the marks that it has. No earlier text is known, so schemas go in whole.
pub fn upgraded_definition(definition: &Document, live: &Value, schema: &Schema) -> Value {
    let unmarked = definition.normalized();
    let mut merged = merge::merge(&[], &unmarked, live, schema);
    if let Some(versions) = unmarked.pointer("/spec/versions") {
        json::map_at(&mut merged, &["spec"]).insert("versions".into(), versions.clone());
    }
    merged
}
