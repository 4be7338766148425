//! Decides what a CRD needs in order to keep this operator's status.
//!
//! It gets no default for `observedGeneration`. The Go operator never sets that field, so waits would hang under it.

use std::fmt;

use serde_json::{Value, json};

use super::files::Manifest;
use super::yaml_text::{self, Keys, keys};
use super::{Kind, Migration};
use crate::json::items;
use crate::openapi::KEEPS_UNKNOWN;
use crate::scaffold::Error;

/// The fields of the status that hold a map, or a list of maps.
const MAPS: [&str; 4] = ["conditions", "deployedRelease", "outputs", "release"];

/// What a schema needs, with the place in the CRD.
#[derive(Debug, PartialEq)]
enum Need {
    /// A key gets this value.
    Set(Keys, Value),
    /// A key goes.
    Remove(Keys),
    /// The schema has `additionalProperties`, which prunes whatever else it says.
    Rewrite(Keys),
}

pub fn migrate(manifests: &[Manifest], kinds: &[Kind], migration: &mut Migration) -> Result<(), Error> {
    for kind in kinds.iter().filter(|kind| !manifests.iter().any(|manifest| kind.is_defined_by(manifest))) {
        migration.to_do.push(format!(
            "No file here has the CRD of {}. Check that its `status` has `{KEEPS_UNKNOWN}: true`.",
            kind.name
        ));
    }
    for crd in manifests.iter().filter(|manifest| kinds.iter().any(|kind| kind.is_defined_by(manifest))) {
        let (by_hand, edits): (Vec<_>, Vec<_>) =
            needs(&crd.object).into_iter().partition(|need| matches!(need, Need::Rewrite(_)));
        let list = |needs: &[Need]| needs.iter().map(|need| format!("\n  {need}")).collect::<String>();
        if !by_hand.is_empty() {
            migration.to_do.push(format!("The API server would prune the status. In {}:{}", crd.path, list(&by_hand)));
        }
        if !edits.is_empty() {
            let why = "The API server would prune or refuse what this operator adds to the status.";
            let make_all =
                |text: &str| edits.iter().try_fold(text.to_owned(), |text, need| need.met_in(&text, &crd.keys));
            crd.edit(migration, why, &format!("Do this:{}", list(&edits)), make_all)?;
        }
    }
    Ok(())
}

impl Need {
    /// `start` leads to the CRD in the document `text`.
    fn met_in(&self, text: &str, start: &[String]) -> Option<String> {
        match self {
            Self::Set(path, value) => yaml_text::set(text, &[start, path].concat(), value),
            Self::Remove(path) => yaml_text::remove(text, &[start, path].concat()),
            Self::Rewrite(_) => None,
        }
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Set(path, value) => write!(f, "Set {} to {value}", path.join(".")),
            Self::Remove(path) => write!(f, "Remove {}", path.join(".")),
            Self::Rewrite(path) => {
                write!(f, "Replace {}.additionalProperties with `{KEEPS_UNKNOWN}: true`", path.join("."))
            }
        }
    }
}

/// Every version counts, because an object is pruned both as it is served and as it is stored.
fn needs(crd: &Value) -> Vec<Need> {
    let spec = &crd["spec"];
    let mut roots =
        vec![(keys(&[], &["spec", "validation", "openAPIV3Schema"]), &spec["validation"]["openAPIV3Schema"])];
    for (index, version) in items(&spec["versions"]).iter().enumerate() {
        let path = keys(&[], &["spec", "versions", &index.to_string(), "schema", "openAPIV3Schema"]);
        roots.push((path, &version["schema"]["openAPIV3Schema"]));
    }
    let is_beta = crd["apiVersion"] == "apiextensions.k8s.io/v1beta1";
    let prunes = spec["preserveUnknownFields"].as_bool().map_or(!is_beta, |preserves| !preserves);

    let mut needs = Vec::new();
    for (path, root) in roots {
        let status_path = keys(&path, &["properties", "status"]);
        let status = &root["properties"]["status"];
        if prunes && status.is_object() {
            keep_unknown(status, &status_path, &mut needs);
            for name in MAPS {
                keep_all(&status["properties"][name], &keys(&status_path, &["properties", name]), &mut needs);
            }
        } else if prunes && root["properties"].is_object() && root[KEEPS_UNKNOWN] != true {
            needs.push(Need::Set(status_path.clone(), json!({"type": "object", KEEPS_UNKNOWN: true})));
        }
        // A list of the Go operator's types or reasons would refuse Ready, and with it the whole status.
        for name in ["type", "reason"] {
            let path = ["properties", "conditions", "items", "properties", name, "enum"];
            if path.iter().fold(status, |schema, key| &schema[key]).is_array() {
                needs.push(Need::Remove(keys(&status_path, &path)));
            }
        }
    }
    needs
}

/// A field that a schema lists is pruned by its own schema, whatever its parent's says.
fn keep_all(schema: &Value, path: &[String], needs: &mut Vec<Need>) {
    if schema["type"] == "object" || schema["properties"].is_object() {
        keep_unknown(schema, path, needs);
    } else if schema["items"].is_object() && schema[KEEPS_UNKNOWN] != true {
        keep_all(&schema["items"], &keys(path, &["items"]), needs);
    }
}

fn keep_unknown(schema: &Value, path: &[String], needs: &mut Vec<Need>) {
    match schema.get("additionalProperties") {
        Some(values) if values[KEEPS_UNKNOWN] == true => {}
        Some(_) => needs.push(Need::Rewrite(path.to_vec())),
        None if schema[KEEPS_UNKNOWN] == true => {}
        None => needs.push(Need::Set(keys(path, &[KEEPS_UNKNOWN]), true.into())),
    }
}

#[cfg(test)]
mod tests {
    use helm_chart::yaml;

    use super::*;

    /// Each need, with its path from the root of the schema. `KEEP` stands for the key that keeps unknown fields.
    fn described(crd: &str) -> Vec<String> {
        let crd = yaml::parse(&crd.replace("KEEP", KEEPS_UNKNOWN)).unwrap();
        let line = |need| match need {
            Need::Set(path, value) => format!("{}={value}", path.join(".")),
            Need::Remove(path) => format!("{}-", path.join(".")),
            Need::Rewrite(path) => format!("{}!", path.join(".")),
        };
        let short = |line: String| line.split_once("Schema.").unwrap().1.replace("properties.", "");
        needs(&crd).into_iter().map(line).map(short).map(|line| line.replace(KEEPS_UNKNOWN, "KEEP")).collect()
    }

    #[test]
    fn a_schema_is_opened_wherever_it_would_lose_the_status() {
        let status = |schema: &str| format!("{{properties: {{status: {schema}}}}}");
        let conditions = |schema: &str| status(&format!("{{KEEP: true, properties: {{conditions: {schema}}}}}"));
        let cases: &[(String, &[&str])] = &[
            (status("{type: object, KEEP: true}"), &[]),
            ("{KEEP: true, properties: {spec: {}}}".into(), &[]),
            ("{properties: {spec: {}}}".into(), &[r#"status={"type":"object","KEEP":true}"#]),
            ("{KEEP: true, properties: {status: {type: object}}}".into(), &["status.KEEP=true"]),
            (status("{additionalProperties: true}"), &["status!"]),
            (status("{additionalProperties: {KEEP: true}}"), &[]),
            (
                status("{KEEP: true, properties: {deployedRelease: {type: object}, own: {type: object}}}"),
                &["status.deployedRelease.KEEP=true"],
            ),
            (conditions("{items: {type: object}}"), &["status.conditions.items.KEEP=true"]),
            (conditions("{KEEP: true, items: {type: object}}"), &[]),
            (
                conditions("{items: {KEEP: true, properties: {type: {type: string, enum: [a]}, status: {enum: [b]}}}}"),
                &["status.conditions.items.type.enum-"],
            ),
        ];
        for (root, expected) in cases {
            let crd = format!("spec: {{versions: [{{schema: {{openAPIV3Schema: {root}}}}}]}}");
            assert_eq!(described(&crd), *expected, "{root}");
        }
    }

    #[test]
    fn a_beta_crd_prunes_only_if_it_says_so() {
        let crd = "apiVersion: apiextensions.k8s.io/v1beta1\n\
                   spec:\n  validation: {openAPIV3Schema: {properties: {status: {type: object}}}}\n";
        assert_eq!(described(crd), [""; 0]);
        assert_eq!(described(&format!("{crd}  preserveUnknownFields: false\n")), ["status.KEEP=true"]);
    }
}
