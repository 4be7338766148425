//! What would happen to every resource in a cluster, for `diff --all`. Resources with like changes form one group.
//!
//! Each resource is forecast without dry runs. Only the first of each group is then put to the API server, and its diff
//! stands for the group.

mod likeness;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::StreamExt;
use indicatif::ProgressBar;
use kube::core::SelectorExt;
use serde::Serialize;
use serde_json::Value;

use super::forecast::{Change, Forecast};
use super::{DryRuns, Forecaster, Input, Proposal, unified};
use crate::cluster::{ApiContext, Query, WatchScope};
use crate::digest::Digest;
use crate::release::{Error, TargetCluster};
use crate::resource::Snapshot;
use crate::watches::{LoadedChart, Watch};

/// How many resources are forecast at once.
const CONCURRENCY: usize = 16;
/// The kinds whose Pods are replaced when their template changes.
const WORKLOADS: [&str; 3] = ["DaemonSet", "Deployment", "StatefulSet"];

#[derive(Clone, Serialize)]
pub struct Name {
    pub kind: String,
    /// It is empty for a cluster-scoped resource.
    pub namespace: String,
    pub name: String,
}

/// A resource in the cluster, and what it asks for.
pub struct Member {
    name: Name,
    proposal: Result<Proposal, super::Error>,
}

#[derive(Serialize)]
pub struct Group {
    /// The outcome is worded for the first of these.
    pub resources: Vec<Name>,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Serialize)]
#[serde(tag = "result", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Outcome {
    Unchanged { notes: Vec<String> },
    Changed { diff: String, notes: Vec<String>, restarts_pods: bool },
    Failing { error: String },
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    pub unchanged: usize,
    pub changed: usize,
    /// Those of the changed resources that would have Pods replaced.
    pub pods_restarted: usize,
    pub failing: usize,
}

/// What the changes to one watch's releases need rights for.
pub struct Usage {
    pub watch: Arc<Watch>,
    pub charts: Vec<Arc<LoadedChart>>,
    /// The API group and the plural of each object that would be written.
    pub resources: BTreeSet<(String, String)>,
}

#[derive(Default)]
pub struct Fleet {
    /// The largest comes first.
    pub groups: Vec<Group>,
    pub usage: Vec<Usage>,
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{separator}{}", self.kind, self.namespace, self.name)
    }
}

/// The resources that the watches serve, in `namespace` or everywhere.
pub async fn members(
    local: &TargetCluster,
    watches: &[Arc<Watch>],
    namespace: Option<&str>,
) -> Result<Vec<Member>, Error> {
    let (api, mut members) = (&local.cluster.api, Vec::new());
    for (index, watch) in watches.iter().enumerate() {
        let is_same_kind = |other: &&Arc<Watch>| (&other.group, &other.kind) == (&watch.group, &watch.kind);
        let unserved = || Error::Unserved { api_version: watch.api_version(), kind: watch.kind.clone() };
        let resource =
            local.cluster.discovery.catalog().find(&watch.api_version(), &watch.kind).ok_or_else(unserved)?;
        let within = namespace.filter(|_| resource.namespaced).unwrap_or_default();
        let query = Query {
            selector: watch.selector.to_string(),
            ..Query::all(resource, WatchScope::EachNamespace.covering(within))
        };
        let mut add = |body: &[u8]| {
            let Ok(live) = Snapshot::parse(body) else { return };
            if !watches[..index]
                .iter()
                .filter(is_same_kind)
                .any(|earlier| earlier.selector.matches(&live.metadata.labels))
            {
                members.extend(Member::new(watch, live, body, namespace.unwrap_or(api.default_namespace())));
            }
        };
        api.list(&query, &mut add).await.context("list", &watch.kind)?;
    }
    Ok(members)
}

impl Member {
    fn new(watch: &Arc<Watch>, live: Snapshot, body: &[u8], default_namespace: &str) -> Option<Self> {
        let name = Name {
            kind: watch.kind.clone(),
            namespace: live.metadata.namespace.clone(),
            name: live.metadata.name.clone(),
        };
        let input = Input { file: name.namespace.clone(), object: serde_json::from_slice(body).ok()? };
        let proposal = Proposal::new(&input, std::slice::from_ref(watch), default_namespace).transpose()?;
        let proposal =
            proposal.map(|proposal| Proposal { title: name.to_string(), live: Some(Arc::new(live)), ..proposal });
        Some(Self { name, proposal })
    }

    async fn forecast(&self, forecaster: &Forecaster<'_>, dry_runs: DryRuns) -> Result<Forecast, String> {
        let proposal = self.proposal.as_ref().map_err(ToString::to_string)?;
        forecaster.forecast(proposal, dry_runs).await.map_err(|error| error.to_string())
    }

    /// The same for resources whose outcomes differ only in their own names.
    fn likeness(&self, outcome: &Outcome) -> Digest {
        let location = self.proposal.as_ref().ok().map(|proposal| proposal.settings.location(&proposal.namespace));
        let of_release = location.iter().flat_map(|location| [&location.name, &location.namespace]);
        let names: Vec<&str> =
            [&self.name.name, &self.name.namespace].into_iter().chain(of_release).map(String::as_str).collect();
        let text = match outcome {
            Outcome::Unchanged { notes } => notes.join("\n"),
            Outcome::Changed { diff, notes, .. } => likeness::changed_lines(diff) + &notes.join("\n"),
            Outcome::Failing { error } => error.clone(),
        };
        Digest::of([&self.name.kind, &likeness::without_names(&text, &names)])
    }
}

impl Outcome {
    fn of(forecast: Result<Forecast, String>) -> Self {
        let Forecast { changes, notes, runs_hooks, refusals, redactor, .. } = match forecast {
            Ok(forecast) => forecast,
            Err(error) => return Self::Failing { error },
        };
        let diff: String = changes.iter().map(|change| unified(change, &redactor)).collect();
        if !refusals.is_empty() {
            Self::Failing { error: refusals.join("\n") }
        } else if diff.is_empty() && !runs_hooks {
            Self::Unchanged { notes }
        } else {
            Self::Changed { diff, notes, restarts_pods: changes.iter().any(restarts_pods) }
        }
    }
}

fn restarts_pods(Change { object, before, after }: &Change) -> bool {
    let template = |side: &Option<Value>| side.as_ref().map(|workload| workload["spec"]["template"].clone());
    WORKLOADS.iter().any(|kind| object.resource.is("apps", kind))
        && template(before).zip(template(after)).is_some_and(|(before, after)| before != after)
}

impl Fleet {
    pub async fn forecast(forecaster: &Forecaster<'_>, members: &[Member], progress: &ProgressBar) -> Self {
        let mut fleet = Self::default();
        let mut firsts = Vec::new();
        let mut positions: HashMap<Digest, usize> = HashMap::new();
        let rough = async |member| (member, Member::forecast(member, forecaster, DryRuns::Skip).await);
        let mut forecasts = futures::stream::iter(members).map(rough).buffered(CONCURRENCY);
        while let Some((member, forecast)) = forecasts.next().await {
            progress.inc(1);
            if let (Ok(proposal), Ok(forecast)) = (&member.proposal, &forecast) {
                fleet.note_usage(&proposal.watch, forecast);
            }
            let outcome = Outcome::of(forecast);
            let position = *positions.entry(member.likeness(&outcome)).or_insert(fleet.groups.len());
            if position == fleet.groups.len() {
                fleet.groups.push(Group { resources: Vec::new(), outcome });
                firsts.push(member);
            }
            fleet.groups[position].resources.push(member.name.clone());
        }

        let changed =
            fleet.groups.iter_mut().zip(firsts).filter(|(group, _)| matches!(group.outcome, Outcome::Changed { .. }));
        let confirm = async |(group, first): (&mut Group, &Member)| {
            group.outcome = Outcome::of(first.forecast(forecaster, DryRuns::Send).await);
        };
        futures::stream::iter(changed).for_each_concurrent(CONCURRENCY, confirm).await;
        fleet.groups.sort_by_key(|group| std::cmp::Reverse(group.resources.len()));
        fleet
    }

    fn note_usage(&mut self, watch: &Arc<Watch>, forecast: &Forecast) {
        if forecast.changes.is_empty() && !forecast.runs_hooks {
            return;
        }
        let position = self.usage.iter().position(|usage| Arc::ptr_eq(&usage.watch, watch)).unwrap_or_else(|| {
            self.usage.push(Usage { watch: watch.clone(), charts: Vec::new(), resources: BTreeSet::new() });
            self.usage.len() - 1
        });
        let usage = &mut self.usage[position];
        let is_new = |chart: &Arc<LoadedChart>| !usage.charts.iter().any(|known| Arc::ptr_eq(known, chart));
        let new_chart = forecast.chart.clone().filter(is_new);
        usage.charts.extend(new_chart);
        let resources = forecast.changes.iter().map(|change| &change.object.resource);
        usage.resources.extend(resources.map(|resource| (resource.group().to_owned(), resource.plural.clone())));
    }

    pub fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        for Group { resources, outcome } in &self.groups {
            match outcome {
                Outcome::Unchanged { .. } => counts.unchanged += resources.len(),
                Outcome::Failing { .. } => counts.failing += resources.len(),
                Outcome::Changed { restarts_pods, .. } => {
                    counts.changed += resources.len();
                    counts.pods_restarted += if *restarts_pods { resources.len() } else { 0 };
                }
            }
        }
        counts
    }
}
