//! Reads the Secrets that a release has, uses, has looked up or takes values from, as they are now.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use helm_chart::Values;
use serde_json::Value;

use crate::cluster::{Api, ApiContext, is_dns_label, is_dns_subdomain};
use crate::digest::Digest;
use crate::json::{self, Raw};
use crate::preview::status::revisions::{Revisions, StoredRevision};
use crate::release::{Error, sources};
use crate::resource::Snapshot;
use crate::storage::{Location, Record, RecordedLookup};
use crate::watches::{PREFIX, SourceKind, ValuesSource};

/// A namespace and a name.
type SecretName = (String, String);

#[derive(Default)]
pub struct Sources {
    pub secrets: Vec<Value>,
    /// The values in each Secret that `values-from` names.
    pub secret_values: Vec<Value>,
    /// What a revision would record of `values-from` now. `None` if the resource has no such annotation.
    values_digest: Option<Digest>,
    /// What a revision would record of a lookup of each of `secrets` now.
    lookup_digests: BTreeMap<SecretName, Digest>,
}

impl Sources {
    pub async fn read(
        local: &Api,
        target: &Api,
        resource: &Snapshot,
        release: &Location,
        revisions: &Revisions,
    ) -> Result<Self, Error> {
        let mut found = Self::default();
        found.read_values_from(local, resource).await?;
        let names: BTreeSet<SecretName> = revisions.iter().flat_map(|stored| secrets_of(stored, release)).collect();
        for (namespace, name) in names {
            let reference = sources::reference(SourceKind::Secret, &namespace, &name);
            if let Some(secret) = target.get_as::<Value>(&reference).await.context("read", &reference)? {
                found.lookup_digests.insert((namespace, name), lookup_digest(&secret));
                found.secrets.push(secret);
            }
        }
        Ok(found)
    }

    async fn read_values_from(&mut self, api: &Api, Snapshot { metadata, .. }: &Snapshot) -> Result<(), Error> {
        let annotation = metadata.annotation(&format!("{PREFIX}values-from"));
        if annotation.trim().is_empty() {
            return Ok(());
        }
        let mut merged = Values::new();
        // A cluster-scoped resource's sources are in the operator's namespace, which is not known here.
        let listed = ValuesSource::parse_list(annotation).filter(|_| !metadata.namespace.is_empty());
        for source in listed.unwrap_or_default() {
            let reference = sources::reference(source.kind, &metadata.namespace, &source.name);
            let Some(body) = api.get(&reference).await.context("read", &reference)? else { continue };
            // No revision can have been made from a source that does not parse.
            let Ok(Some(text)) = sources::values(&source, &reference, &body, api.memory()) else { continue };
            let values: Values = Raw(&text).parse().unwrap_or_default();
            if source.kind == SourceKind::Secret {
                self.secret_values.push(values.clone().into());
            }
            helm_chart::merge_values(&mut merged, values);
        }
        self.values_digest = Some(Digest::of_json(&merged));
        Ok(())
    }

    /// Whether all values that the record got through `values-from` are still there to be read.
    pub fn has_values_of(&self, record: &Record) -> bool {
        let state = record.state.as_ref();
        match self.values_digest {
            Some(now) => state.and_then(|state| state.values_from) == Some(now),
            None => state.is_none_or(|state| !state.used_values_from),
        }
    }

    /// Whether each Secret that the revision looked up is still as it was.
    pub fn has_lookups_of(&self, stored: &StoredRevision) -> bool {
        // A lookup of one of the release's own Secrets is recorded like one that found nothing.
        let nothing = Digest::of::<Digest>([]);
        secret_lookups(stored).all(|RecordedLookup { key, result }| {
            *result == nothing || self.lookup_digests.get(&(key.namespace.clone(), key.name.clone())) == Some(result)
        })
    }
}

pub fn decoded_values(secret: &Value) -> impl Iterator<Item = Vec<u8>> {
    let data = secret["data"].as_object().into_iter().flatten();
    data.filter_map(|(_, value)| BASE64_STANDARD.decode(json::text(value)).ok())
}

/// This is what `LookupResult::digest` gives. If the two ever differ, a diff hides more than it needs to.
fn lookup_digest(secret: &Value) -> Digest {
    let fields: Vec<_> = secret.as_object().into_iter().flatten().filter(|(key, _)| *key != "metadata").collect();
    let metadata = ["name", "uid", "labels", "annotations"].map(|key| &secret["metadata"][key]);
    Digest::of([Digest::of_json(&(fields, metadata))])
}

fn secret_lookups(stored: &StoredRevision) -> impl Iterator<Item = &RecordedLookup> {
    let dependencies = stored.record.as_ref().and_then(|record| record.state.as_ref()?.dependencies.as_ref());
    let lookups = dependencies.into_iter().flat_map(|dependencies| &dependencies.lookups);
    lookups.filter(|lookup| lookup.key.kind == "Secret")
}

fn secrets_of(stored: &StoredRevision, release: &Location) -> Vec<SecretName> {
    let looked_up = secret_lookups(stored).map(|lookup| (lookup.key.namespace.clone(), lookup.key.name.clone()));
    let mut found: Vec<SecretName> = looked_up.collect();
    for document in stored.documents() {
        let namespace = if document.namespace.is_empty() { &release.namespace } else { &document.namespace };
        let mut add = |name: &str| found.push((namespace.clone(), name.to_owned()));
        if document.is_secret() {
            add(&document.name);
        } else if document.contains("\"secret") && !document.is_crd() {
            each_used_secret(&document.normalized(), &mut add);
        }
    }
    found.retain(|(namespace, name)| is_dns_label(namespace) && is_dns_subdomain(name));
    found
}

/// Visits the names of the Secrets in a Pod's environment and volumes, wherever in the object its template is.
fn each_used_secret(tree: &Value, visit: &mut impl FnMut(&str)) {
    for item in json::items(tree) {
        each_used_secret(item, visit);
    }
    for (key, value) in tree.as_object().into_iter().flatten() {
        match (key.as_str(), value["name"].as_str().or(value["secretName"].as_str())) {
            ("secretKeyRef" | "secretRef" | "secret", Some(name)) => visit(name),
            _ => each_used_secret(value, visit),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_secrets_that_a_pod_uses_are_found_in_its_environment_and_volumes() {
        let pod = json!({"spec": {
            "containers": [{
                "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "key", "key": "k"}}}],
                "envFrom": [{"secretRef": {"name": "whole"}}, {"configMapRef": {"name": "plain"}}],
            }],
            "volumes": [
                {"name": "v", "secret": {"secretName": "mounted"}},
                {"name": "w", "projected": {"sources": [{"secret": {"name": "projected"}}]}},
            ],
        }});
        let mut names = Vec::new();
        each_used_secret(&json!({"spec": {"template": pod}}), &mut |name| names.push(name.to_owned()));
        assert_eq!(names, ["key", "whole", "mounted", "projected"]);
    }
}
