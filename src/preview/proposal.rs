//! A custom resource from a file, and the release that it asks for.

use std::collections::BTreeMap;
use std::sync::Arc;

use helm_chart::{Capabilities, Offline, Rendered, Values};
use kube::core::SelectorExt;
use serde_json::Value;

use super::input::{Input, find};
use super::{Charts, Error};
use crate::charts::{Installed, WantedChart};
use crate::cluster::{ApiResource, ObjectRef, merge};
use crate::json;
use crate::json::Raw;
use crate::manifest::{self, Document};
use crate::memory::Share;
use crate::postrender::Matches;
use crate::redact::Redactor;
use crate::release::{self, Desired, sources};
use crate::resource::Snapshot;
use crate::watches::{CrdPolicy, PREFIX, ResourceValues, Settings, SourceKind, Watch};

/// The kinds of Kubernetes itself that have no namespace. This list stands in for discovery when there is no cluster.
const CLUSTER_SCOPED: &str = "APIService CSIDriver ClusterRole ClusterRoleBinding CustomResourceDefinition FlowSchema \
    IngressClass MutatingWebhookConfiguration Namespace Node PersistentVolume PriorityClass PriorityLevelConfiguration \
    RuntimeClass StorageClass ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration";

/// A custom resource that somebody means to apply.
pub struct Proposal {
    /// The file, kind and name, for messages.
    pub title: String,
    pub watch: Arc<Watch>,
    pub namespace: String,
    pub name: String,
    pub settings: Settings,
    pub spec: Values,
    /// What mappings read of its metadata.
    pub(super) metadata: Value,
    /// Whether the selector of any watch matches it. The operator ignores it otherwise.
    pub is_selected: bool,
    /// The resource itself, if it was read from the cluster and not from a file.
    pub live: Option<Arc<Snapshot>>,
}

impl Proposal {
    /// `None` if no watch is for the object's kind. Every version of a kind shows the same resources, and the first
    /// watch of the kind whose selector matches a resource serves it.
    pub fn new(input: &Input, watches: &[Arc<Watch>], default_namespace: &str) -> Result<Option<Self>, Error> {
        let Input { file, object } = input;
        let api_version = json::text(&object["apiVersion"]);
        let kind = json::text(&object["kind"]);
        let of_kind =
            || watches.iter().filter(|watch| watch.group == ApiResource::group_of(api_version) && watch.kind == kind);
        let Some(first) = of_kind().next() else { return Ok(None) };
        let malformed = || Error::Metadata { file: file.clone(), kind: kind.to_owned() };
        let strings = |field: &str| {
            let map = serde_json::from_value::<Option<BTreeMap<String, String>>>(object["metadata"][field].clone());
            map.map(Option::unwrap_or_default).map_err(|_| malformed())
        };
        let mut snapshot = Snapshot::parse(&json::bytes(object)).map_err(|_| malformed())?;
        let name = snapshot.metadata.name.clone();
        let namespace = snapshot.metadata.namespace.as_str();
        if name.is_empty() || !ObjectRef::is_segment(&name) || !ObjectRef::is_segment(namespace) {
            return Err(malformed());
        }
        let labels = strings("labels")?;
        let serving = of_kind().find(|watch| watch.selector.matches(&labels));
        let watch = serving.unwrap_or(first);
        let mut proposal = Self {
            title: format!("{file}: {kind} {name}"),
            settings: Settings::new(watch, namespace, &name, &strings("annotations")?),
            is_selected: serving.is_some(),
            watch: watch.clone(),
            spec: Values::new(),
            metadata: Value::Null,
            live: None,
            namespace: if namespace.is_empty() { default_namespace } else { namespace }.to_owned(),
            name,
        };
        proposal.spec = snapshot.spec.values().map_err(|error| proposal.error(error))?;
        snapshot.metadata.namespace.clone_from(&proposal.namespace);
        proposal.metadata = watch.metadata_for_mappings(&snapshot.metadata);
        match proposal.settings.error.take() {
            Some(error) => Err(proposal.error(error)),
            None => Ok(Some(proposal)),
        }
    }

    /// Every watched resource among `inputs`. It is an error if there is none.
    pub fn all(inputs: &[Input], watches: &[Arc<Watch>], default_namespace: &str) -> Result<Vec<Self>, Error> {
        let proposals = inputs.iter().filter_map(|input| Self::new(input, watches, default_namespace).transpose());
        let proposals = proposals.collect::<Result<Vec<_>, _>>()?;
        if proposals.is_empty() {
            let kinds: Vec<_> =
                watches.iter().map(|watch| format!("{} ({})", watch.kind, watch.api_version())).collect();
            return Err(Error::NothingWatched(kinds.join(", ")));
        }
        Ok(proposals)
    }

    /// The values of `values-from`, from the Secrets and ConfigMaps among `inputs`. Those from Secrets go to `redactor`.
    pub fn values_from(&self, inputs: &[Input], redactor: &mut Redactor) -> Result<Values, Error> {
        let mut merged = Values::new();
        for source in &self.settings.values_from {
            let reference = sources::reference(source.kind, &self.namespace, &source.name);
            let missing = |why: String| self.error(release::Error::Source { what: reference.to_string(), why });
            let mut object = find(inputs, &reference)
                .ok_or_else(|| missing(format!("{PREFIX}values-from names it, but it was not found; pass it with -f")))?
                .clone();
            merge::normalize(&mut object);
            let values = sources::values(source, &reference, &json::bytes(&object), &Share::default())
                .map_err(|error| self.error(error))?;
            let values = values.ok_or_else(|| missing(format!("it has no key {}", source.key)))?;
            helm_chart::merge_values(&mut merged, Raw(&values).parse().unwrap_or_default());
            if source.kind == SourceKind::Secret {
                redactor.register_json(&values);
            }
        }
        Ok(merged)
    }

    /// The chart that a first install would get.
    pub async fn chart(&self, charts: &Charts) -> Result<WantedChart, Error> {
        charts.wanted(&self.watch, &self.settings, &Installed::default()).await.map_err(|error| self.error(error))
    }

    /// What the resource gives the chart.
    pub fn values(&self, chart: &WantedChart, values_from: &Values) -> Result<ResourceValues, release::Error> {
        Ok(Desired::resource_values(&self.watch, chart, values_from.clone(), self.spec.clone(), &self.metadata)?)
    }

    pub fn desired(&self, chart: &WantedChart, values: ResourceValues) -> Desired {
        Desired::new(&self.watch, chart.clone(), self.settings.location(&self.namespace), values)
    }

    /// Renders the first install with no cluster. Like the operator, it applies the patches and the policy, and leaves out
    /// the hooks that never run. It also returns which patches and images have matched.
    pub fn render(
        &self,
        chart: &WantedChart,
        values_from: &Values,
        capabilities: &Capabilities,
    ) -> Result<(Rendered, Matches), Error> {
        let desired = self.desired(chart, self.values(chart, values_from).map_err(|error| self.error(error))?);
        let mut rendered =
            desired.render(&desired.first_release(), capabilities, &Offline).map_err(|error| self.error(error))?;
        let mut matches = Matches::default();
        if let Some(changes) = &self.watch.post_renderer {
            let Rendered { manifest, hooks, .. } = &mut rendered;
            let result = changes.run(manifest, hooks, &desired.location.namespace, &Share::default());
            matches = release::Error::from_post_render(result).map_err(|error| self.error(error))?;
        }
        rendered.hooks.retain(|hook| self.watch.tests.runs(&hook.events));
        if self.watch.crds == CrdPolicy::Skip {
            rendered.crds.clear();
        }

        let hooks = rendered.hooks.iter().map(|hook| (&*hook.manifest, &*hook.path));
        let crds = rendered.crds.iter().map(|crd| (&*crd.text, &*crd.path));
        let mut documents = Vec::new();
        for (text, origin) in [(&*rendered.manifest, "the chart")].into_iter().chain(hooks).chain(crds) {
            documents.extend(manifest::parse(text, origin).map_err(|error| self.error(error))?);
        }
        let is_namespaced = |document: &Document| {
            let mut defined = documents.iter().flat_map(|other| &other.defines);
            let own = defined.find(|kind| kind.is(ApiResource::group_of(&document.api_version), &document.kind));
            own.map_or_else(|| !CLUSTER_SCOPED.split(' ').any(|kind| kind == document.kind), |kind| kind.namespaced)
        };
        for document in &documents {
            self.check_policy(document, is_namespaced(document), &desired.location.namespace)
                .map_err(|error| self.error(error))?;
        }
        Ok((rendered, matches))
    }

    fn check_policy(
        &self,
        document: &Document,
        is_namespaced: bool,
        release_namespace: &str,
    ) -> Result<(), release::Error> {
        let Some(policy) = &self.watch.policy else { return Ok(()) };
        let namespace = if document.namespace.is_empty() { release_namespace } else { &document.namespace };
        let group = ApiResource::group_of(&document.api_version);
        policy
            .check_namespace(release_namespace, &self.namespace)
            .and_then(|()| policy.check(group, &document.kind, is_namespaced.then_some(namespace), &self.namespace))
            .map_err(|violation| release::Error::Policy {
                what: format!("{} {}", document.kind, document.name),
                violation,
            })
    }

    pub(super) fn error(&self, error: impl Into<release::Error>) -> Error {
        Error::Release { resource: self.title.clone(), source: Box::new(error.into()) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::watch;

    #[test]
    fn the_first_watch_whose_selector_matches_serves_a_resource_of_any_version() {
        let selecting = |version: &str, label: &str| {
            watch(json!({"version": version, "selector": {"matchLabels": {label: "yes"}}}))
        };
        let watches = [watch(json!({"kind": "Other"})), selecting("v1", "a"), selecting("v2", "b")];
        let cases = [
            ("v1", json!({"a": "yes"}), Some("v1")),
            ("v1", json!({"b": "yes"}), Some("v2")),
            ("v2", json!({"a": "yes", "b": "yes"}), Some("v1")),
            ("v3", json!({"b": "yes"}), Some("v2")),
            ("v2", json!({}), None),
        ];
        for (version, labels, expected) in cases {
            let metadata = json!({"name": "x", "labels": labels});
            let object = json!({"apiVersion": format!("example.com/{version}"), "kind": "App", "metadata": metadata});
            let proposal = Proposal::new(&Input { file: "x.yaml".into(), object }, &watches, "shop").unwrap().unwrap();
            assert_eq!(proposal.is_selected.then_some(proposal.watch.version.as_str()), expected, "{version} {labels}");
        }
    }
}
