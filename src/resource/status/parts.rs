//! The plain values that a status is made of.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::{ReadyReason, lenient};
use crate::cluster::health::Health;
use crate::cluster::{Catalog, ObjectRef};
use crate::digest::Digest;
use crate::json::{self, Raw};
use crate::manifest::Document;
use crate::sha256::Sha256;

/// Kubernetes' own condition type allows 32,768 bytes.
const MAX_MESSAGE: usize = 32_000;
/// The reason of `Synced` while the wanted revision is deployed and an object differs from it.
pub const DRIFTED: &str = "Drifted";

/// The first four are the Go operator's. `Ready`, `Reconciling` and `Stalled` are those of kstatus.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConditionType {
    Initialized,
    Deployed,
    ReleaseFailed,
    Irreconcilable,
    Ready,
    Reconciling,
    Stalled,
    Synced,
    /// The release does not have what its chart's repository lists, though it may be ready.
    ChartWarning,
    Tested,
    /// `--notify-url` has been told of trouble, and not yet of its end.
    Notified,
}

impl ConditionType {
    const ALL: [Self; 11] = [
        Self::Initialized,
        Self::Deployed,
        Self::ReleaseFailed,
        Self::Irreconcilable,
        Self::Ready,
        Self::Reconciling,
        Self::Stalled,
        Self::Synced,
        Self::ChartWarning,
        Self::Tested,
        Self::Notified,
    ];

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Initialized => "Initialized",
            Self::Deployed => "Deployed",
            Self::ReleaseFailed => "ReleaseFailed",
            Self::Irreconcilable => "Irreconcilable",
            Self::Ready => "Ready",
            Self::Reconciling => "Reconciling",
            Self::Stalled => "Stalled",
            Self::Synced => "Synced",
            Self::ChartWarning => "ChartWarning",
            Self::Tested => "Tested",
            Self::Notified => "Notified",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) r#type: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) status: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) last_transition_time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    observed_generation: Option<i64>,
    /// Other controllers may add conditions with fields of their own, which must be written back unchanged.
    #[serde(flatten)]
    rest: json::Object,
}

/// A condition that cannot be read keeps all of its fields in `rest`, unless it is one that the operator will set anew.
pub(super) fn read_conditions<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Condition>, D::Error> {
    let read = |text: Raw| {
        text.parse().or_else(|| {
            let rest: json::Object = text.parse()?;
            let is_ours = is_our_type(rest.get("type").map_or("", json::text));
            (!is_ours).then(|| Condition { rest, ..Condition::default() })
        })
    };
    let mut conditions = Vec::new();
    Raw(Box::<RawValue>::deserialize(deserializer)?.get()).each_item(|item| conditions.extend(read(item)));
    Ok(conditions)
}

fn is_our_type(name: &str) -> bool {
    ConditionType::ALL.iter().any(|ours| ours.as_str() == name)
}

impl Condition {
    pub(super) fn is_ours(&self) -> bool {
        is_our_type(&self.r#type)
    }

    pub fn is_true(&self) -> bool {
        self.status == "True"
    }

    pub fn is_false(&self) -> bool {
        self.status == "False"
    }

    pub(super) fn initialized() -> Self {
        Self::true_because(ConditionType::Initialized, &Explanation::new("", ""))
    }

    pub(super) fn true_because(condition_type: ConditionType, why: &Explanation) -> Self {
        Self {
            r#type: condition_type.as_str().into(),
            status: "True".into(),
            reason: why.reason.into(),
            message: json::shorten(why.message.clone(), MAX_MESSAGE),
            ..Self::default()
        }
    }

    pub(super) fn false_because(condition_type: ConditionType, why: &Explanation) -> Self {
        Self { status: "False".into(), ..Self::true_because(condition_type, why) }
    }

    pub(super) fn at_generation(self, observed_generation: Option<i64>) -> Self {
        Self { observed_generation, ..self }
    }
}

/// The reason and the message of a condition or an Event.
#[derive(Clone, Debug, PartialEq)]
pub struct Explanation<Reason = &'static str> {
    pub reason: Reason,
    pub message: String,
}

impl<Reason> Explanation<Reason> {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

impl From<Explanation<ReadyReason>> for Explanation {
    fn from(Explanation { reason, message }: Explanation<ReadyReason>) -> Self {
        Self { reason: reason.as_str(), message }
    }
}

/// The conditions at the end of a reconcile.
#[derive(Debug, PartialEq)]
pub struct Conditions {
    /// `None` removes the condition.
    pub release_failed: Option<Explanation>,
    /// `None` removes the condition.
    pub irreconcilable: Option<Explanation>,
    pub readiness: Readiness,
    pub health: Health,
    /// Explains `Ready`, and `Reconciling` or `Stalled` if one is set.
    pub ready: Explanation<ReadyReason>,
    pub synced: Synced,
    /// Whether this generation is deployed, and only waits for its turn to get a new chart.
    pub is_queued_while_deployed: bool,
}

/// The state of a generation, as kstatus sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    /// The generation may still become ready by itself.
    Reconciling,
    /// The generation will not become ready until somebody changes something.
    Stalled,
    /// The release or a workload is suspended, so neither `Reconciling` nor `Stalled` is set.
    Paused,
}

#[derive(Debug, PartialEq)]
pub enum Synced {
    True,
    False(Explanation),
}

/// What the condition `Notified` says. It is in the status so that neither a retry nor a restart repeats a notification.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Notified {
    pub trouble: Trouble,
    /// `None` if the CRD's schema has pruned it.
    pub generation: Option<i64>,
}

/// From bad to worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    Degraded,
    Failed,
}

impl Trouble {
    fn as_str(self) -> &'static str {
        match self {
            Self::Degraded => "Degraded",
            Self::Failed => "Failed",
        }
    }
}

impl Notified {
    pub(super) fn read(condition: &Condition) -> Option<Self> {
        let trouble = [Trouble::Degraded, Trouble::Failed].into_iter().find(|it| it.as_str() == condition.reason)?;
        Some(Self { trouble, generation: condition.observed_generation })
    }

    pub(super) fn condition(self) -> Condition {
        let why = Explanation::new(self.trouble.as_str(), "a notification has been queued, and is not repeated");
        Condition::true_because(ConditionType::Notified, &why).at_generation(self.generation)
    }
}

/// The condition `Tested`, with its message.
#[derive(Clone, Debug, PartialEq)]
pub enum Tested {
    Unknown(String),
    Passed(String),
    Failed(String),
}

impl Tested {
    pub fn why(&self) -> Explanation {
        match self {
            Self::Unknown(message) => Explanation::new(ReadyReason::WaitingForTests.as_str(), message),
            Self::Passed(message) => Explanation::new("TestsPassed", message),
            Self::Failed(message) => Explanation::new(ReadyReason::TestsFailed.as_str(), message),
        }
    }

    pub(super) fn condition(&self) -> Condition {
        let status = match self {
            Self::Unknown(_) => "Unknown",
            Self::Passed(_) => "True",
            Self::Failed(_) => "False",
        };
        Condition { status: status.into(), ..Condition::true_because(ConditionType::Tested, &self.why()) }
    }
}

/// What the status says about the chart's repository. The default is for a bundled chart.
#[derive(Debug, Default, PartialEq)]
pub struct ChartStatus {
    pub latest_version: Option<String>,
    pub warning: Option<Explanation>,
}

/// Everything that the status says about the deployed revision.
pub struct Deployed {
    pub release: DeployedRelease,
    /// Explains the `Deployed` condition. Its message is the chart's notes.
    pub why: Explanation,
    /// `None` for a record that another program wrote.
    pub status_digest: Option<Digest>,
}

/// `status.deployedRelease`. The Go operator writes only the name and the manifest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeployedRelease {
    #[serde(deserialize_with = "lenient::or_default")]
    pub name: String,
    #[serde(deserialize_with = "lenient::or_default", skip_serializing_if = "Option::is_none")]
    pub manifest: Option<String>,
    #[serde(deserialize_with = "lenient::or_default", skip_serializing_if = "Option::is_none")]
    pub revision: Option<u32>,
    #[serde(deserialize_with = "lenient::or_default", skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    #[serde(deserialize_with = "lenient::or_default", skip_serializing_if = "String::is_empty")]
    pub chart_version: String,
    /// Only a chart from a repository has one.
    #[serde(deserialize_with = "lenient::or_default", skip_serializing_if = "Option::is_none")]
    pub chart_digest: Option<Sha256>,
    #[serde(deserialize_with = "lenient::or_default", skip_serializing_if = "String::is_empty")]
    pub app_version: String,
}

/// An object of the release outside the custom resource's namespace. Neither the garbage collector nor deleting that
/// namespace would remove it, so the status lists it, and an uninstall finds it even without a record.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExternalObject {
    api_version: String,
    kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    namespace: String,
    name: String,
}

impl ExternalObject {
    pub(super) fn to_document(&self) -> Document {
        Document::naming(&self.api_version, &self.kind, &self.namespace, &self.name)
    }

    /// `None` if its kind is no longer served.
    pub(super) fn resolve(&self, catalog: &Catalog) -> Option<ObjectRef> {
        Some(ObjectRef::new(catalog.find_any(&self.api_version, &self.kind)?, &self.namespace, &self.name))
    }
}

impl From<&ObjectRef> for ExternalObject {
    fn from(ObjectRef { resource, namespace, name, .. }: &ObjectRef) -> Self {
        Self {
            api_version: resource.api_version.clone(),
            kind: resource.kind.clone(),
            namespace: namespace.clone(),
            name: name.clone(),
        }
    }
}
