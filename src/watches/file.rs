//! Reads watches.yaml.

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use helm_chart::{HelmVersion, Source, Values, yaml};
use kube::core::Selector;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::chart::explain_load_error;
use super::{
    Grant, IgnoreRule, LoadedChart, RepositoryChart, Update, Watch, WatchedChart, digest_for, nearest, overrides,
    parse_duration, selector,
};
use crate::cluster::{is_dns_label, is_dns_subdomain};
use crate::json::{self, Object};
use crate::repository::Wanted;

/// Every key that is read. Any other gets a warning.
pub(super) const KEYS: &[&str] = &[
    "group",
    "version",
    "kind",
    "chart",
    "helmVersion",
    "watchDependentResources",
    "reconcilePeriod",
    "selector",
    "dryRunOption",
    "overrideValues",
    "values",
    "maxHistory",
    "timeout",
    "wait",
    "crds",
    "selfHeal",
    "prune",
    "maxConcurrentUpgrades",
    "ignoreDifferences",
    "syncWaves",
    "statusManifest",
    "targetNamespace",
    "createNamespace",
    "serviceAccountName",
    "policy",
    "allow",
];

/// Something wrong with the file, and where.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {cause}", path.display(), line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct Problem {
    path: PathBuf,
    line: Option<usize>,
    cause: String,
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

fn read(path: &Path) -> Result<String, Problems> {
    let unreadable = |cause: String| Problems(vec![Problem { path: path.into(), line: None, cause }]);
    let bytes = std::fs::read(path).map_err(|error| unreadable(format!("cannot read it: {error}")))?;
    yaml::decode(&bytes).map_err(|error| unreadable(error.to_string()))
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
        let entry = Entry { path, text, index: index.to_string(), fields: fields.as_object().unwrap_or(&empty) };
        loaded.warnings.extend(entry.unknown_keys());
        let same = |a: &Watch, b: &Watch| (&a.group, &a.version, &a.kind) == (&b.group, &b.version, &b.kind);
        match entry.watch(what_if) {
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

struct Entry<'a> {
    path: &'a Path,
    text: &'a str,
    index: String,
    fields: &'a Object,
}

impl Entry<'_> {
    fn watch(&self, what_if: &WhatIf) -> Result<Watch, Problem> {
        let version = self.required("version")?;
        let kind = self.required("kind")?;
        let helm_version = what_if.helm_version.map_or_else(|| self.helm_version(), Ok)?;
        let chart = self.chart(helm_version, what_if)?;
        let allow: Vec<Grant> = self.get("allow")?.unwrap_or_default();
        if allow.contains(&Grant::ChartVersion) && chart.repository().is_none() {
            return Err(self.problem("allow", "chart-version needs `chart` to be a map with a repository of versions"));
        }
        let mut values = Value::Object(self.get("values")?.unwrap_or_default());
        overrides::expand_strings(&mut values);
        let values: Values = std::mem::take(json::map_at(&mut values, &[]));
        let overrides = overrides::expand(&self.get("overrideValues")?.unwrap_or_default())
            .map_err(|error| self.problem_at("overrideValues", Some(&error.key), &error))?;
        let crds = self.get("crds")?.unwrap_or_default();
        let keys = json::bytes(&(&values, &overrides.values, crds));
        let digest = match &chart {
            WatchedChart::Bundled { chart, .. } => digest_for(helm_version, &[&chart.helm.digest(), &keys]),
            WatchedChart::Repository(chart) => digest_for(helm_version, &[chart.name.as_bytes(), &keys]),
        };
        // The Go operator has this key, so it is accepted. It has no effect, because `lookup` always asks the cluster.
        self.text("dryRunOption")?;
        Ok(Watch {
            group: self.text("group")?.unwrap_or_default(),
            version,
            kind,
            line: yaml::line_of(self.text, &[&self.index]).unwrap_or(1),
            chart,
            helm_version,
            watch_dependents: self.get("watchDependentResources")?.unwrap_or(true),
            reconcile_period: self.duration("reconcilePeriod")?,
            selector: self.selector()?,
            values,
            overrides,
            max_history: self.get("maxHistory")?.map_or(3, NonZeroUsize::get),
            timeout: self.duration("timeout")?.unwrap_or(Duration::from_secs(300)),
            wait: self.get("wait")?.unwrap_or(false),
            crds,
            self_heal: self.get("selfHeal")?.unwrap_or(true),
            prune: self.get("prune")?.unwrap_or(true),
            max_concurrent_upgrades: self.get("maxConcurrentUpgrades")?.map(NonZeroUsize::get),
            ignore_differences: self.ignored()?,
            sync_waves: self.get("syncWaves")?.unwrap_or(false),
            status_manifest: self.get("statusManifest")?.unwrap_or_default(),
            target_namespace: self.name("targetNamespace", is_dns_label)?,
            create_namespace: self.get("createNamespace")?.unwrap_or(false),
            service_account: self.name("serviceAccountName", is_dns_subdomain)?,
            policy: self.get("policy")?,
            allow,
            digest,
        })
    }

    fn helm_version(&self) -> Result<HelmVersion, Problem> {
        let parse = |text: String| text.parse().map_err(|error| self.problem("helmVersion", error));
        Ok(self.text("helmVersion")?.map(parse).transpose()?.unwrap_or_default())
    }

    fn chart(&self, helm: HelmVersion, what_if: &WhatIf) -> Result<WatchedChart, Problem> {
        if let Some(Value::Object(fields)) = self.value("chart") {
            let mut chart =
                RepositoryChart::parse(fields).map_err(|error| self.problem_at("chart", Some(&error.key), &error))?;
            if let Some(version) = &what_if.chart_version {
                chart.version = version.clone();
                chart.update = Update::Automatic;
            }
            return Ok(WatchedChart::Repository(Arc::new(chart)));
        }
        let path = PathBuf::from(self.required("chart")?);
        let chart = Source::read(&path).and_then(|files| files.for_helm(helm).load_compressed());
        let chart = chart.map_err(|error| self.problem("chart", error.report()))?;
        chart.check().map_err(|error| self.problem("chart", explain_load_error(&chart, &error)))?;
        Ok(WatchedChart::Bundled { path, chart: Arc::new(LoadedChart::new(chart)) })
    }

    /// Keys match in any case, as they do in Go's JSON decoder.
    fn field(&self, key: &str) -> Option<(&String, &Value)> {
        self.fields.iter().rfind(|(name, value)| name.eq_ignore_ascii_case(key) && !value.is_null())
    }

    fn value(&self, key: &str) -> Option<&Value> {
        debug_assert!(KEYS.contains(&key), "{key} is missing from KEYS");
        self.field(key).map(|(_, value)| value)
    }

    fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, Problem> {
        self.value(key).map(|value| T::deserialize(value).map_err(|error| self.problem(key, error))).transpose()
    }

    fn text(&self, key: &str) -> Result<Option<String>, Problem> {
        let text = |value| overrides::scalar(value).ok_or_else(|| self.problem(key, "it must be text"));
        Ok(self.value(key).map(text).transpose()?.filter(|text| !text.is_empty()))
    }

    fn required(&self, key: &str) -> Result<String, Problem> {
        self.text(key)?
            .ok_or_else(|| self.problem(key, "it must not be empty; each watch needs a version, a kind and a chart"))
    }

    fn name(&self, key: &str, is_valid: fn(&str) -> bool) -> Result<Option<String>, Problem> {
        match self.text(key)? {
            Some(name) if !is_valid(&name) => Err(self.problem(key, format!("{name:?} is not a valid name"))),
            name => Ok(name),
        }
    }

    /// Zero means the default.
    fn duration(&self, key: &str) -> Result<Option<Duration>, Problem> {
        let parse = |text: String| {
            parse_duration(&text)
                .ok_or_else(|| self.problem(key, format!("{text} is not a duration such as 30s or 1h5m")))
        };
        Ok(self.text(key)?.map(parse).transpose()?.filter(|duration| !duration.is_zero()))
    }

    fn ignored(&self) -> Result<Vec<IgnoreRule>, Problem> {
        let ignored: Vec<IgnoreRule> = self.get("ignoreDifferences")?.unwrap_or_default();
        match ignored.iter().flat_map(|entry| &entry.json_pointers).find(|pointer| !pointer.starts_with('/')) {
            Some(pointer) => {
                Err(self
                    .problem("ignoreDifferences", format!("{pointer:?} is not a JSON pointer such as /spec/replicas")))
            }
            None => Ok(ignored),
        }
    }

    fn selector(&self) -> Result<Selector, Problem> {
        let Some(written) = self.value("selector") else { return Ok(Selector::default()) };
        selector::parse(written).map_err(|error| self.problem("selector", error))
    }

    fn unknown_keys(&self) -> Vec<Problem> {
        let unknown = self.fields.keys().filter(|name| !KEYS.iter().any(|key| name.eq_ignore_ascii_case(key)));
        let advice = |name: &str| {
            if super::repository::KEYS.contains(&name) {
                return "it belongs in a map under `chart`".to_owned();
            }
            format!("did you mean {}?", nearest(name, KEYS.iter().copied()))
        };
        unknown.map(|name| self.problem(name, format!("unknown key, ignored; {}", advice(name)))).collect()
    }

    fn problem(&self, key: &str, cause: impl Display) -> Problem {
        self.problem_at(key, None, cause)
    }

    fn problem_at(&self, key: &str, inner: Option<&str>, cause: impl Display) -> Problem {
        let written = self.field(key).map_or(key, |(name, _)| name);
        let steps: Vec<&str> = [&self.index, written].into_iter().chain(inner).collect();
        let line = (1..=steps.len()).rev().find_map(|length| yaml::line_of(self.text, &steps[..length]));
        Problem { path: self.path.into(), line, cause: format!("{key}: {cause}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
