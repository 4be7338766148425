//! `update api`: brings a kind's CRD and its rules in the role up to date with its charts.

mod chart;

use std::path::Path;

use helm_chart::{Chart, yaml};

use super::changes::Changes;
use super::check::{CRDS, RBAC};
use super::project::Project;
use super::rbac::{Applied, Rules, Verb};
use super::watches_file::{self, Written};
use super::{Error, Report, argocd, crd, rewrite, role, text};
use crate::json;
use crate::preview;
use crate::repository::Reference;

/// The flags of `update api`.
pub struct Update {
    pub kind: String,
    /// With or without the project's domain.
    pub group: Option<String>,
    pub chart: ChartChange,
    pub force: bool,
}

pub enum ChartChange {
    None,
    /// The new `version` of a chart from a repository.
    Version(String),
    Replace(Reference),
    /// The chart joins the versions that the project has.
    Add(Reference),
}

pub async fn update_api(root: &Path, update: &Update) -> Result<Report, Error> {
    let (mut changes, mut report) = (Changes::new(root), Report::default());
    let mut watches = watches_of_kind(&changes, update)?;
    let (mut charts, mut earlier, mut risks, mut needed) = (Vec::new(), Vec::new(), Vec::new(), Rules::default());
    for watch in &mut watches {
        let applied = Applied { crds: watch.keys["crds"] != "skip", tests: watch.design(&changes)?.tests };
        let editor = chart::Editor { changes: &mut changes, report: &mut report, watch, risks: &mut risks };
        let edited = editor.apply(&update.chart).await?;
        // A watch with a service account of its own does not write with the operator's role.
        if watch.keys["serviceAccountName"].is_null() {
            needed.extend(role::needs(&edited.charts, "sample", applied, &mut report));
        }
        needed.extend(role::needs_of_keys(&watch.keys));
        charts.extend(edited.charts);
        earlier.extend(edited.earlier);
    }
    update_crd(&mut changes, &watches[0], &charts, &earlier, &mut risks, &mut report)?;
    if !risks.is_empty() && !update.force {
        return Err(Error::NeedsForce(risks));
    }
    update_role(&mut changes, &watches[0], &charts[0], &needed, &mut report)?;
    allow_listing_pods(&mut changes, &mut report)?;
    argocd::update(&mut changes, json::text(&watches[0].keys["group"]), json::text(&watches[0].keys["kind"]))?;
    Ok(Report { written: changes.write()?, ..report })
}

/// There is at least one, and all have the same group.
fn watches_of_kind(changes: &Changes, update: &Update) -> Result<Vec<Written>, Error> {
    let domain = Project::read(changes)?.domain;
    let is_in_group =
        |group: &str| update.group.as_ref().is_none_or(|given| group == given || group == format!("{given}.{domain}"));
    let watches = watches_file::find(changes, |watch| {
        json::text(&watch["kind"]).eq_ignore_ascii_case(&update.kind) && is_in_group(json::text(&watch["group"]))
    })?;
    let refuse = |why: &str| Err(Error::CannotUpdate { kind: update.kind.clone(), why: why.to_owned() });
    match &watches[..] {
        [] => Err(Error::UnknownKind(update.kind.clone())),
        [first, rest @ ..] if rest.iter().any(|other| other.keys["group"] != first.keys["group"]) => {
            refuse("several groups have this kind; pick one with --group")
        }
        [_, _, ..] if !matches!(update.chart, ChartChange::None) => {
            refuse("it has several watches; change their charts yourself, and run this without --helm-chart")
        }
        _ => Ok(watches),
    }
}

fn update_crd(
    changes: &mut Changes,
    watch: &Written,
    charts: &[Chart],
    earlier: &[Chart],
    risks: &mut Vec<String>,
    report: &mut Report,
) -> Result<(), Error> {
    let (path, mut text, crd) = find_crd(changes, watch)?;
    let design = watch.design(changes)?;
    for edit in crd::edits(&crd, &design, charts, earlier) {
        let key = edit.path.last().map_or("", String::as_str);
        let problem =
            || Error::malformed(&path, format!("cannot change `{key}`; write the CRD with one key on each line"));
        if edit.new != edit.old {
            text = rewrite::set(&text, &edit.path, &edit.new, &edit.after).ok_or_else(problem)?;
        }
        let crd::Part::Spec(remarks) = edit.part else { continue };
        risks.extend(remarks.risks);
        if !remarks.dropped.is_empty() {
            let limits = remarks.dropped.join(", ");
            report
                .notes
                .push(format!("These limits are gone: {limits}. To keep one, write it into the schema of `api`."));
        }
        if !remarks.kept.is_empty() {
            report.notes.push(format!(
                "These limits stay, although the chart allows more: {}. To follow the chart, remove them from {path} \
                 and run this again.",
                remarks.kept.join(", ")
            ));
        }
    }
    watches_file::ship_schema(changes, &design)?;
    changes.edit(&path, text)
}

/// The path, the text and the content of the file that defines the watch's kind.
fn find_crd(changes: &Changes, watch: &Written) -> Result<(String, String, serde_json::Value), Error> {
    for file in preview::files_in(&changes.root().join(CRDS)).unwrap_or_default() {
        let path = format!("{CRDS}/{}", file.file_name().unwrap_or_default().to_string_lossy());
        let text = changes.read(&path)?.unwrap_or_default();
        let crd = yaml::parse(&text).map_err(|error| Error::malformed(&path, error))?;
        if (&crd["spec"]["group"], &crd["spec"]["names"]["kind"]) == (&watch.keys["group"], &watch.keys["kind"]) {
            return Ok((path, text, crd));
        }
    }
    Err(Error::CannotUpdate {
        kind: json::text(&watch.keys["kind"]).to_owned(),
        why: format!("no file in {CRDS} starts with its CRD"),
    })
}

/// No rule is removed. The operator needs its rights on a kind that the chart has dropped, in order to prune it.
fn update_role(
    changes: &mut Changes,
    watch: &Written,
    newest: &Chart,
    needed: &Rules,
    report: &mut Report,
) -> Result<(), Error> {
    let rbac = preview::read(&changes.root().join(RBAC)).map_err(|error| Error::malformed(RBAC, error))?;
    let lacking = needed.beyond(&role::Granted::of(&rbac).rules);
    if lacking.is_empty() {
        return Ok(());
    }
    let first = yaml::parse(&changes.read(role::FILE)?.unwrap_or_default()).unwrap_or_default();
    if !role::is_bound(&first, &rbac) {
        let problem = format!(
            "it must start with a role that is bound to the operator, which needs these rules:\n{}",
            lacking.to_yaml()
        );
        return Err(Error::malformed(role::FILE, problem));
    }
    let purpose = format!("{} with {} {}", json::text(&watch.keys["kind"]), newest.name(), newest.version());
    let rules = format!("# What {} needs as well.\n{}\n", purpose.replace(char::is_control, " "), lacking.to_yaml());
    text::append_to_file(changes, role::FILE, &["rules"], &rules)?;
    role::note_delegation(&lacking, report);
    Ok(())
}

/// Gives an older project the rule that `init` writes. The operator works without it, so a role that cannot be added to
/// is no error.
fn allow_listing_pods(changes: &mut Changes, report: &mut Report) -> Result<(), Error> {
    let rbac = preview::read(&changes.root().join(RBAC)).map_err(|error| Error::malformed(RBAC, error))?;
    let first = yaml::parse(&changes.read(role::FILE)?.unwrap_or_default()).unwrap_or_default();
    let mut wanted = Rules::default();
    wanted.add("", "pods", &[Verb::List]);
    wanted.add("", "events", &[Verb::List]);
    // The role on disk lacks the rules that this command has just added.
    let lacking = wanted.beyond(&role::Granted::of(&rbac).rules).beyond(json::items(&first["rules"]));
    if lacking.is_empty() {
        return Ok(());
    }
    let rules = lacking.to_yaml();
    let commented = format!("# To say why a Pod is not ready. The operator also works without this.\n{rules}\n");
    if !role::is_bound(&first, &rbac) || text::append_to_file(changes, role::FILE, &["rules"], &commented).is_err() {
        report.notes.push(format!("To say why a Pod is not ready, the operator needs:\n{}", rules.trim_end()));
    }
    Ok(())
}
