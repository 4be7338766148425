//! What the operator would do with custom resources that are still in files: `render`, `diff` and `check` ask here.

mod live;
mod origins;
mod unified;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use helm_chart::{Capabilities, Offline, Rendered, Values, yaml};
use kube::core::SelectorExt;
use serde_json::Value;

pub use live::forecast;
pub use origins::{Line, origins};
pub use unified::unified;

use crate::cluster::{ApiResource, ObjectRef, merge};
use crate::json;
use crate::owner::Snapshot;
use crate::release::desired::Desired;
use crate::release::manifest::{self, Document};
use crate::release::redact::Redactor;
use crate::release::{self, sources};
use crate::watches::{CrdPolicy, PREFIX, Settings, SourceKind, Watch};

/// The kinds of Kubernetes itself that have no namespace. With a cluster in reach, discovery says.
const CLUSTER_SCOPED: &str = "APIService CSIDriver ClusterRole ClusterRoleBinding CustomResourceDefinition FlowSchema \
    IngressClass MutatingWebhookConfiguration Namespace Node PersistentVolume PriorityClass PriorityLevelConfiguration \
    RuntimeClass StorageClass ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{file}: {source}")]
    Unreadable { file: String, source: io::Error },
    #[error("{file}:{}: {}", source.line(), source.problem())]
    Syntax { file: String, source: yaml::Error },
    #[error("{file}: a {kind} needs metadata with a name, and labels and annotations that are strings")]
    Metadata { file: String, kind: String },
    #[error("none of these files holds a resource of a watched kind, which are: {0}")]
    NothingWatched(String),
    #[error("{resource}: {}", match &**source { release::Error::Render(error) => error.report(), other => other.to_string() })]
    Release { resource: String, source: Box<release::Error> },
    /// One of the others, as text in which the values of Secrets are masked.
    #[error("{0}")]
    Redacted(String),
}

/// An object that was read from a file.
pub struct Input {
    pub file: String,
    pub object: Value,
}

/// Reads a file, the YAML and JSON files in a folder, or standard input for `-`.
pub fn read(path: &Path) -> Result<Vec<Input>, Error> {
    let file = path.display().to_string();
    let unreadable = |source| Error::Unreadable { file: file.clone(), source };
    if path.is_dir() {
        let files = files_in(path).map_err(unreadable)?;
        return Ok(files.iter().map(|path| read(path)).collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect());
    }
    let text = if file == "-" { io::read_to_string(io::stdin()) } else { fs::read_to_string(path) };
    let objects =
        manifest::trees(&text.map_err(unreadable)?).map_err(|source| Error::Syntax { file: file.clone(), source })?;
    Ok(objects.into_iter().map(|object| Input { file: file.clone(), object }).collect())
}

/// The manifests in a folder, by name.
pub fn files_in(folder: &Path) -> io::Result<Vec<std::path::PathBuf>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|path| {
        let is_manifest = path.extension().is_some_and(|end| end == "yaml" || end == "yml" || end == "json");
        is_manifest && path.is_file() && path.file_stem().is_some_and(|stem| stem != "kustomization")
    });
    files.sort();
    Ok(files)
}

/// A custom resource that somebody means to apply.
pub struct Proposal {
    /// The file, kind and name, for messages.
    pub title: String,
    pub watch: Arc<Watch>,
    pub namespace: String,
    pub name: String,
    pub settings: Settings,
    pub spec: Values,
    /// Whether the watch's selector takes it. The operator ignores it otherwise.
    pub is_selected: bool,
}

impl Proposal {
    /// `None` if no watch is for the object's kind. Every version of a kind shows the same objects.
    pub fn new(input: &Input, watches: &[Arc<Watch>], default_namespace: &str) -> Result<Option<Self>, Error> {
        let Input { file, object } = input;
        let (api_version, kind) = (json::text(&object["apiVersion"]), json::text(&object["kind"]));
        let of_kind =
            || watches.iter().filter(|watch| watch.group == ApiResource::group_of(api_version) && watch.kind == kind);
        let Some(watch) = of_kind().find(|watch| watch.api_version() == api_version).or_else(|| of_kind().next())
        else {
            return Ok(None);
        };
        let malformed = || Error::Metadata { file: file.clone(), kind: kind.to_owned() };
        let strings = |field: &str| {
            let map = serde_json::from_value::<Option<BTreeMap<String, String>>>(object["metadata"][field].clone());
            map.map(Option::unwrap_or_default).map_err(|_| malformed())
        };
        let snapshot = Snapshot::parse(&json::bytes(object)).map_err(|_| malformed())?;
        let (name, namespace) = (snapshot.metadata.name.clone(), snapshot.metadata.namespace.as_str());
        if name.is_empty() || !ObjectRef::is_segment(&name) || !ObjectRef::is_segment(namespace) {
            return Err(malformed());
        }
        let namespace = if namespace.is_empty() { default_namespace } else { namespace }.to_owned();
        let mut proposal = Self {
            title: format!("{file}: {kind} {name}"),
            settings: Settings::new(watch, &namespace, &name, &strings("annotations")?),
            is_selected: watch.selector.matches(&strings("labels")?),
            watch: watch.clone(),
            spec: Values::new(),
            namespace,
            name,
        };
        proposal.spec = snapshot.spec().map_err(|error| proposal.failed(error))?;
        match proposal.settings.refusal.take() {
            Some(refusal) => Err(proposal.failed(refusal)),
            None => Ok(Some(proposal)),
        }
    }

    /// Every watched resource among `inputs`, of which there must be one.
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

    /// What `values-from` gives, out of the Secrets and ConfigMaps among `inputs`. `redactor` learns the former's.
    pub fn sourced_values(&self, inputs: &[Input], redactor: &mut Redactor) -> Result<Values, Error> {
        let mut gathered = Values::new();
        for source in &self.settings.values_from {
            let handle = sources::handle(source.kind, &self.namespace, &source.name);
            let missing = |why: String| self.failed(release::Error::Source { what: handle.to_string(), why });
            let mut object = find(inputs, &handle)
                .ok_or_else(|| missing(format!("{PREFIX}values-from names it, but it was not found; pass it with -f")))?
                .clone();
            merge::normalize(&mut object);
            let values = sources::values(source, &handle, &json::bytes(&object)).map_err(|error| self.failed(error))?;
            let values = values.ok_or_else(|| missing(format!("it has no key {}", source.key)))?;
            json::overlay(&mut gathered, &values);
            if source.kind == SourceKind::Secret {
                redactor.learn_all(&values.into());
            }
        }
        Ok(gathered)
    }

    pub fn desired(&self, sourced: &Values) -> Desired {
        let namespace = self.settings.release_namespace.as_ref().unwrap_or(&self.namespace);
        Desired::new(self.watch.clone(), namespace, &self.settings.release_name, sourced, &self.spec)
    }

    /// The first install, with no cluster. What the operator would refuse or pass over is refused or left out.
    pub fn render(&self, sourced: &Values, capabilities: &Capabilities) -> Result<Rendered, Error> {
        let desired = self.desired(sourced);
        let mut rendered = desired.render(1, true, capabilities, &Offline).map_err(|error| self.failed(error))?;
        rendered.hooks.retain(|hook| hook.events.iter().any(|event| event != "test"));
        rendered.crds.retain(|_| self.watch.crds != CrdPolicy::Skip);

        let hooks = rendered.hooks.iter().map(|hook| (&*hook.manifest, &*hook.path));
        let crds = rendered.crds.iter().map(|crd| (&*crd.text, &*crd.path));
        let mut documents = Vec::new();
        for (text, origin) in [(&*rendered.manifest, "the chart")].into_iter().chain(hooks).chain(crds) {
            documents.extend(manifest::parse(text, origin).map_err(|error| self.failed(error))?);
        }
        let is_namespaced = |document: &Document| {
            let mut defined = documents.iter().flat_map(|other| &other.defines);
            let own = defined.find(|kind| kind.is(ApiResource::group_of(&document.api_version), &document.kind));
            own.map_or_else(|| !CLUSTER_SCOPED.split(' ').any(|kind| kind == document.kind), |kind| kind.namespaced)
        };
        for document in &documents {
            self.check_policy(document, is_namespaced(document), &desired.namespace)
                .map_err(|error| self.failed(error))?;
        }
        Ok(rendered)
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

    fn failed(&self, error: impl Into<release::Error>) -> Error {
        Error::Release { resource: self.title.clone(), source: Box::new(error.into()) }
    }
}

/// An object with no namespace of its own would be applied beside the resource.
fn find<'a>(inputs: &'a [Input], wanted: &ObjectRef) -> Option<&'a Value> {
    inputs.iter().map(|input| &input.object).rfind(|object| {
        let metadata = &object["metadata"];
        object["kind"] == wanted.resource.kind
            && metadata["name"] == wanted.name
            && (metadata["namespace"].is_null() || metadata["namespace"] == wanted.namespace)
    })
}
