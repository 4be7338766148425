//! Reads watches.yaml.

use std::path::{Path, PathBuf};

use helm_chart::{HelmVersion, yaml};
use serde_json::Value;

use super::Watch;
use super::entry::Entry;
use crate::json::Object;
use crate::repository::Wanted;

/// Something wrong with the file, and where.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {cause}", path.display(), line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct Problem {
    pub(super) path: PathBuf,
    pub(super) line: Option<usize>,
    pub(super) cause: String,
}

/// Every problem that stops the file from loading.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
pub struct Problems(pub Vec<Problem>);

#[derive(Default)]
pub struct Loaded {
    pub watches: Vec<Watch>,
    pub warnings: Vec<Problem>,
}

/// What `diff` supposes instead of what the file says.
#[derive(Default)]
pub struct WhatIf {
    /// In place of the `version` of each chart from a repository.
    pub chart_version: Option<Wanted>,
    pub helm_version: Option<HelmVersion>,
}

/// Loads the file and its bundled charts, whose paths are relative to the working directory. Needs a render's stack.
pub fn load(path: &Path) -> Result<Loaded, Problems> {
    load_with(path, &WhatIf::default())
}

pub fn load_with(path: &Path, what_if: &WhatIf) -> Result<Loaded, Problems> {
    all_or_none(parse(path, &read(path)?, what_if)?)
}

/// Like `load`, but returns the valid watches along with the problems of the others.
pub fn load_each(path: &Path) -> Result<(Loaded, Vec<Problem>), Problems> {
    parse(path, &read(path)?, &WhatIf::default())
}

fn all_or_none((loaded, problems): (Loaded, Vec<Problem>)) -> Result<Loaded, Problems> {
    if problems.is_empty() { Ok(loaded) } else { Err(Problems(problems)) }
}

pub(super) fn read(path: &Path) -> Result<String, Problems> {
    let unreadable = |cause: String| Problems(vec![Problem { path: path.into(), line: None, cause }]);
    let bytes = std::fs::read(path).map_err(|error| unreadable(format!("cannot read it: {error}")))?;
    yaml::decode(&bytes).map_err(|error| unreadable(error.to_string()))
}

/// The line of the value that `steps` lead to, or else of the nearest one on the way there.
pub(super) fn line_near(text: &str, steps: &[&str]) -> Option<usize> {
    (1..=steps.len()).rev().find_map(|length| yaml::line_of(text, &steps[..length]))
}

fn parse(path: &Path, text: &str, what_if: &WhatIf) -> Result<(Loaded, Vec<Problem>), Problems> {
    let whole = |line, cause: String| Problems(vec![Problem { path: path.into(), line, cause }]);
    let parsed = yaml::parse(text).map_err(|error| {
        // A constraint such as >=1.2 or * starts with a character that means something else in YAML.
        let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
        let is_constraint = line.split_once(": ").is_some_and(|(key, _)| key.to_lowercase().contains("version"));
        whole(
            Some(error.line()),
            format!("{}{}", error.problem(), if is_constraint { "; put the version in quotes" } else { "" }),
        )
    })?;
    let entries = match &parsed {
        Value::Array(entries) if !entries.is_empty() => entries,
        Value::Array(_) | Value::Null => {
            return Err(whole(None, "it has no watches; add one with `helm-operator create api`".into()));
        }
        _ => return Err(whole(Some(1), "it must be a list: start each watch with `- group:`".into())),
    };
    let mut loaded = Loaded::default();
    let mut problems = Vec::new();
    if yaml::documents(text).is_ok_and(|documents| documents.len() > 1) {
        loaded.warnings.extend(whole(None, "only the first YAML document is read; remove the later `---`".into()).0);
    }
    for (index, fields) in entries.iter().enumerate() {
        let empty = Object::new();
        let entry = Entry { path, text, index, fields: fields.as_object().unwrap_or(&empty) };
        loaded.warnings.extend(entry.unknown_keys());
        let same = |a: &Watch, b: &Watch| (&a.group, &a.version, &a.kind) == (&b.group, &b.version, &b.kind);
        match entry.watch(what_if, &mut loaded.warnings) {
            Ok(watch) if loaded.watches.iter().any(|earlier| same(earlier, &watch)) => {
                problems.push(
                    entry.problem("kind", format!("duplicate GVK: {}, Kind={}", watch.api_version(), watch.kind)),
                );
            }
            Ok(watch) => loaded.watches.push(watch),
            Err(problem) => problems.push(problem),
        }
    }
    Ok((loaded, problems))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json;

    const HEAD: &str =
        concat!("- version: v1\n  kind: A\n  chart: ", env!("CARGO_MANIFEST_DIR"), "/helm-charts/nginx\n");

    fn read(bytes: &[u8]) -> Result<Loaded, Problems> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        load(file.path())
    }

    #[test]
    fn problems_name_their_line_and_cause() {
        for (rest, expected) in [
            ("  watchDependentResources: 'false'", ":4: watchDependentResources: invalid type"),
            ("  reconcilePeriod: 5", ":4: reconcilePeriod: 5 is not a duration"),
            ("  overrideValues:\n    a: 1\n    b: {c: d}", ":6: overrideValues: b: "),
            ("  crds: update", ":4: crds: unknown variant `update`"),
            ("  allow: [everything]", ":4: allow: unknown variant"),
            ("  policy: {namespace: [a]}", ":4: policy: unknown field `namespace`"),
            ("  selector: {app: a}", ":4: selector: unknown field `app`"),
            ("  helmVersion: 5", ":4: helmVersion: \"5\" is not a major version of Helm"),
            ("  allow: [chart-version]", ":4: allow: chart-version needs `chart` to be a map"),
            ("  maxHistory: 0", ":4: maxHistory: "),
            ("  tests: true", ":4: tests: it must be skip, report or require"),
            ("  api:\n    mappings:\n      a: spec.a\n      b: spec.b +", ":7: api: mappings: b: it is not valid CEL"),
            ("  api:\n    mappings: {a: small}", ":5: api: mappings: a: there is no variable small"),
            ("  api:\n    mappings: {a: {b: spec.b}}", ":5: api: mappings: a: it must be a CEL expression in quotes"),
            ("  api:\n    expose:\n    - a\n    - b[0]", ":7: api: expose: [1]: \"b[0]\" cannot name items"),
            ("  api: {exposed: [a]}", ":4: api: exposed: unknown key; did you mean expose?"),
            ("  api: {schema: none.yaml}", ":4: api: schema: none.yaml: cannot read it"),
            ("  outputs:\n    a: {kind: Secret, expression: data}", ":5: outputs: a: kind: an output cannot read"),
            ("  outputs:\n    a.b: {kind: Pod, expression: spec}", ":5: outputs: a.b: a name starts with a letter"),
            ("  outputs:\n    a:\n      kind: Pod\n      expression: f(1)", ":7: outputs: a: expression: there is no"),
            (
                "  healthCheckExprs:\n  - {apiVersion: v1, kind: Pod}",
                ":5: healthCheckExprs: [0]: current: it is required",
            ),
            ("  patches:\n  - patch: '[]'", ":5: patches: [0]: patch: it needs a target"),
            ("  patches:\n  - {target: {name: (}, patch: '[]'}", ":5: patches: [0]: target: name: \"(\" is neither"),
            ("  patches:\n  - {target: {}, patch: [{op: set}]}", ":5: patches: [0]: patch: it is not a list of JSON"),
            ("  images: [{name: a, newTag: 1.10}]", ":4: images: [0]: newTag: it must be text; put it in quotes"),
            ("  images: [{name: a, newName: 'b:1'}]", ":4: images: [0]: newName: it has a tag or a digest"),
            ("  images: [{name: a, digest: abc}]", ":4: images: [0]: digest: it must look like sha256:"),
            (
                "  patches: [{target: {apiVersion: v1}, patch: []}]",
                "target: apiVersion: a target has `group` and `version`",
            ),
            ("  images: [{name: a}]", ":4: images: [0]: it needs either image"),
            ("  imageMirrors: {docker.io: 'https://example.com'}", ":4: imageMirrors: docker.io: both sides start"),
            ("  commonMetadata: {labels: {a: b c}}", ":4: commonMetadata: labels: a: \"b c\" is not a valid value"),
            ("  commonMetadata: {annotations: {helm.sh/hook: test}}", "helm.sh/hook: Helm or the operator sets it"),
            ("- kind: B", ":4: version: it must not be empty"),
            (HEAD, ":5: kind: duplicate GVK"),
            ("  a: b: c", ":4: "),
        ] {
            let error = read(format!("{HEAD}{rest}\n").as_bytes()).err().unwrap().to_string();
            assert!(error.contains(expected), "{rest}: {error}");
        }
    }

    #[test]
    fn a_problem_in_the_chart_map_names_its_key() {
        for (keys, expected) in [
            ("", ":3: chart: version: it is required"),
            ("version: 1.10", ":6: chart: version: put it in quotes"),
            ("version: newest", ":6: chart: version: \"newest\" is not a version"),
            (
                "version: '1'\n    allowedVersion: '*'",
                ":7: chart: allowedVersion: unknown key; did you mean allowedVersions?",
            ),
            ("version: 1\n    update: never", ":7: chart: update: \"never\" is neither"),
            ("version: 1\n    interval: 10", ":7: chart: interval: 10 is not a duration"),
            ("version: 1\n    pullSecret: other/secret", ":7: chart: pullSecret: "),
            ("version: 1\n    name: charts/shop", ":7: chart: name: "),
            (
                "version: 1\n    repository: http://example.com",
                ":7: chart: repository: http://example.com/ does not use TLS",
            ),
        ] {
            let text =
                format!("- version: v1\n  kind: A\n  chart:\n    name: shop\n    repository: charts\n    {keys}\n");
            let error = read(text.as_bytes()).err().unwrap().to_string();
            assert!(error.contains(expected), "{keys}: {error}");
        }
    }

    #[test]
    fn an_unknown_key_gets_the_nearest_known_one() {
        let warnings = read(format!("{HEAD}  overideValues: {{}}\n").as_bytes()).unwrap().warnings;
        assert!(
            warnings[0].to_string().ends_with(":4: overideValues: unknown key, ignored; did you mean overrideValues?")
        );
    }

    #[test]
    fn a_mistake_in_a_chart_map_is_named_with_its_line() {
        for (keys, expected) in [
            ("    version: >=1.0", ":6: did not find expected comment or line break; put the version in quotes"),
            ("    version: 1.10", ":6: chart: version: put it in quotes"),
            ("    version: latest", ":6: chart: version: \"latest\" is not a version"),
            ("    version: 1\n    updates: manual", ":7: chart: updates: unknown key; did you mean update?"),
            ("    version: 1\n    helmVersion: 4", ":7: chart: helmVersion: it belongs beside `chart`"),
            ("    version: 1\n  pullSecret: login", ":7: pullSecret: unknown key, ignored; it belongs in a map under"),
            (
                "    version: 1\n    repository: localhost:5000/charts",
                "chart: repository: it must be a folder, or a URL",
            ),
            ("    version: 1\n    repository: http://example.com", "does not use TLS"),
        ] {
            let text = format!(
                "- version: v1\n  kind: App\n  chart:\n    name: app\n    repository: charts\n{keys}\n  group: example.com\n"
            );
            let said =
                read(text.as_bytes()).map_or_else(|error| error.to_string(), |read| read.warnings[0].to_string());
            assert!(said.contains(expected), "{keys}: {said}");
        }
    }

    #[test]
    fn files_as_people_save_them_read_the_same() {
        let clean = format!(
            "{HEAD}  Selector:\n    matchLabels: {{Tier: 1}}\n    matchExpressions: [{{Key: a, operator: Exists}}]\n"
        );
        let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let json = json::bytes(&yaml::parse(&clean).unwrap());
        let texts = [format!("\u{feff}{clean}"), clean.replace('\n', "\r\n"), format!("# note\n---\n{clean}"), clean];
        for bytes in texts.map(String::into_bytes).into_iter().chain([utf16, json]) {
            assert_eq!(read(&bytes).unwrap().watches[0].selector.to_string(), "Tier in (1),a");
        }
    }
}
