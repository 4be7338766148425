//! Reads one entry of watches.yaml.

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use helm_chart::{HelmVersion, Source, Values, yaml};
use kube::core::Selector;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::chart::{IMAGE_HOME, explain_load_error};
use super::file::{Problem, line_near};
use super::invalid::Invalid;
use super::{
    Grant, IgnoreRule, KindApi, KindDesign, LoadedChart, Overrides, RepositoryChart, TestPolicy, Update, Watch,
    WatchedChart, WhatIf, digest_for, nearest, object_expressions, overrides, parse_duration, post_renderer, selector,
};
use crate::cluster::expressions::ObjectExpressions;
use crate::cluster::{is_dns_label, is_dns_subdomain};
use crate::digest::Digest;
use crate::json::{self, Object};
use crate::postrender::PostRenderer;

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
    "defaultValues",
    "api",
    "outputs",
    "healthCheckExprs",
    "tests",
    "patches",
    "images",
    "imageMirrors",
    "commonMetadata",
];

pub(super) struct Entry<'a> {
    pub path: &'a Path,
    /// The whole file.
    pub text: &'a str,
    /// The entry's position in the file's list.
    pub index: usize,
    pub fields: &'a Object,
}

impl Entry<'_> {
    pub fn watch(&self, what_if: &WhatIf, warnings: &mut Vec<Problem>) -> Result<Watch, Problem> {
        let version = self.required("version")?;
        let kind = self.required("kind")?;
        let helm_version = what_if.helm_version.map_or_else(|| self.helm_version(), Ok)?;
        let chart = self.chart(helm_version, what_if)?;
        let allow: Vec<Grant> = self.get("allow")?.unwrap_or_default();
        if allow.contains(&Grant::ChartVersion) && chart.repository().is_none() {
            return Err(self.problem("allow", "chart-version needs `chart` to be a map with a repository of versions"));
        }
        let default_values = self.expanded_values("defaultValues")?;
        let values = self.expanded_values("values")?;
        let api = self.parse("api", |api| KindApi::parse(api, Path::new("")))?;
        let post_renderer = self.post_renderer(warnings)?;
        let overrides = self.overrides()?;
        let crds = self.get("crds")?.unwrap_or_default();
        let mut keys = json::bytes(&(&values, &overrides.values, crds));
        // Keys that are not set add nothing, so that the digests from before they existed stay the same.
        if !default_values.is_empty() || api.is_some() || post_renderer.is_some() {
            let digests = (api.as_ref().map(KindApi::digest), post_renderer.as_ref().map(|changes| changes.digest));
            keys.extend(json::bytes(&(&default_values, digests)));
        }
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
            line: yaml::line_of(self.text, &[self.index.to_string()]).unwrap_or(1),
            index: self.index,
            chart,
            helm_version,
            watch_dependents: self.get("watchDependentResources")?.unwrap_or(true),
            reconcile_period: self.duration("reconcilePeriod")?,
            selector: self.selector()?,
            default_values,
            api,
            values,
            overrides,
            post_renderer: post_renderer.map(Arc::new),
            expressions: self.object_expressions()?.map(Arc::new),
            tests: self.tests()?,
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

    pub fn design(&self, root: &Path) -> Result<KindDesign, Problem> {
        let mut fixed_values = self.expanded_values("values")?;
        json::overlay(&mut fixed_values, &self.overrides()?.values);
        let outputs = self.parse("outputs", object_expressions::outputs)?.unwrap_or_default();
        Ok(KindDesign {
            api: self.parse("api", |api| KindApi::parse(api, root))?,
            // The variables stay unexpanded, so that none of their values gets into a file.
            default_values: self.get("defaultValues")?.unwrap_or_default(),
            fixed_values,
            allows_values_from: self.get::<Vec<Grant>>("allow")?.is_some_and(|all| all.contains(&Grant::ValuesFrom)),
            columns: outputs.into_iter().filter(|output| output.is_column).map(|output| output.name).collect(),
            tests: self.tests()?,
        })
    }

    fn tests(&self) -> Result<TestPolicy, Problem> {
        let policy = self.get("tests").map_err(|_| self.problem("tests", "it must be skip, report or require"))?;
        Ok(policy.unwrap_or_default())
    }

    fn overrides(&self) -> Result<Overrides, Problem> {
        overrides::expand(&self.get("overrideValues")?.unwrap_or_default())
            .map_err(|error| self.problem_at("overrideValues", &[&error.key], &error))
    }

    fn helm_version(&self) -> Result<HelmVersion, Problem> {
        let parse = |text: String| text.parse().map_err(|error| self.problem("helmVersion", error));
        Ok(self.text("helmVersion")?.map(parse).transpose()?.unwrap_or_default())
    }

    fn chart(&self, helm: HelmVersion, what_if: &WhatIf) -> Result<WatchedChart, Problem> {
        if let Some(Value::Object(fields)) = self.value("chart") {
            let mut chart =
                RepositoryChart::parse(fields).map_err(|error| self.problem_at("chart", &[&error.key], &error))?;
            if let Some(version) = &what_if.chart_version {
                chart.version = version.clone();
                chart.update = Update::Automatic;
            }
            return Ok(WatchedChart::Repository(Arc::new(chart)));
        }
        let mut path = PathBuf::from(self.required("chart")?);
        // Some projects give the path in their image, and `check` and `render` run outside it.
        if let Ok(in_project) = path.strip_prefix(IMAGE_HOME)
            && !path.exists()
            && in_project.exists()
        {
            path = in_project.to_owned();
        }
        let chart = Source::read(&path).and_then(|files| files.for_helm(helm).load_compressed());
        let chart = chart.map_err(|error| self.problem("chart", error.report()))?;
        chart.check().map_err(|error| self.problem("chart", explain_load_error(&chart, &error)))?;
        Ok(WatchedChart::Bundled { path, chart: Arc::new(LoadedChart::new(chart)) })
    }

    fn expanded_values(&self, key: &str) -> Result<Values, Problem> {
        let mut values = Value::Object(self.get(key)?.unwrap_or_default());
        overrides::expand_strings(&mut values);
        Ok(std::mem::take(json::map_at(&mut values, &[])))
    }

    fn post_renderer(&self, warnings: &mut Vec<Problem>) -> Result<Option<PostRenderer>, Problem> {
        let expanded = |key| {
            let mut value = self.value(key).cloned().unwrap_or_default();
            overrides::expand_strings(&mut value);
            value
        };
        let (images, mirrors) = (expanded("images"), expanded("imageMirrors"));
        let mut warn = |key: &str, invalid| warnings.push(self.locate(key, &invalid));
        let renderer = PostRenderer {
            patches: self.parse("patches", post_renderer::patches)?.unwrap_or_default(),
            images: post_renderer::images(&images, &mut |invalid| warn("images", invalid))
                .map_err(|invalid| self.locate("images", &invalid))?,
            mirrors: post_renderer::mirrors(&mirrors, &mut |invalid| warn("imageMirrors", invalid))
                .map_err(|invalid| self.locate("imageMirrors", &invalid))?,
            metadata: self.parse("commonMetadata", post_renderer::metadata)?.unwrap_or_default(),
            digest: Digest::of_json(&(self.value("patches"), &images, &mirrors, self.value("commonMetadata"))),
        };
        Ok((!renderer.is_empty()).then_some(renderer))
    }

    fn object_expressions(&self) -> Result<Option<ObjectExpressions>, Problem> {
        let outputs = self.parse("outputs", object_expressions::outputs)?.unwrap_or_default();
        let health_checks = self.parse("healthCheckExprs", object_expressions::health_checks)?.unwrap_or_default();
        let is_empty = outputs.is_empty() && health_checks.is_empty();
        Ok((!is_empty).then_some(ObjectExpressions { outputs, health_checks }))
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

    fn parse<T>(&self, key: &str, parse: impl FnOnce(&Value) -> Result<T, Invalid>) -> Result<Option<T>, Problem> {
        self.value(key).map(|value| parse(value).map_err(|invalid| self.locate(key, &invalid))).transpose()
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

    pub fn unknown_keys(&self) -> Vec<Problem> {
        let unknown = self.fields.keys().filter(|name| !KEYS.iter().any(|key| name.eq_ignore_ascii_case(key)));
        let advice = |name: &str| {
            if super::repository::KEYS.contains(&name) {
                return "it belongs in a map under `chart`".to_owned();
            }
            format!("did you mean {}?", nearest(name, KEYS.iter().copied()))
        };
        unknown.map(|name| self.problem(name, format!("unknown key, ignored; {}", advice(name)))).collect()
    }

    pub fn problem(&self, key: &str, cause: impl Display) -> Problem {
        self.problem_at(key, &[], cause)
    }

    fn locate(&self, key: &str, invalid: &Invalid) -> Problem {
        self.problem_at(key, &invalid.steps(), invalid)
    }

    /// `inner` leads from the key to the line.
    fn problem_at(&self, key: &str, inner: &[&str], cause: impl Display) -> Problem {
        let written = self.field(key).map_or(key, |(name, _)| name);
        let index = self.index.to_string();
        let steps: Vec<&str> = [&[&index, written], inner].concat();
        Problem { path: self.path.into(), line: line_near(self.text, &steps), cause: format!("{key}: {cause}") }
    }
}
