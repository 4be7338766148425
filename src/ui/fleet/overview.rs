//! The counts above the table: health, chart versions and rollouts.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use sprig::semver::Version;

use super::{Filter, Member, Standing};
use crate::preview::status::RolloutStage;
use crate::ui::routes::release_path;

/// The versions after these are counted together.
const MAX_VERSIONS: usize = 4;
const MAX_BLOCKERS: usize = 3;

#[derive(Serialize)]
pub struct Overview {
    health: Vec<Share>,
    versions: Vec<Versions>,
    rollouts: Vec<Rollout>,
}

/// A part of a whole: one segment of a bar, and its entry in the legend.
#[derive(Default, Serialize)]
struct Share {
    label: String,
    count: usize,
    /// Where the segment starts and how wide it is, in percent.
    start: f64,
    width: f64,
    /// The address that lists these releases, or lifts that filter if it `is_chosen`.
    href: Option<String>,
    is_chosen: bool,
}

#[derive(Serialize)]
struct Versions {
    kind: String,
    /// Newest first.
    shares: Vec<Share>,
}

#[derive(Serialize)]
struct Rollout {
    kind: String,
    /// `None` for a bundled chart, whose version the status does not give ahead of the upgrade.
    target: Option<String>,
    done: usize,
    total: usize,
    shares: Vec<Share>,
    /// The first few releases that are degraded while they hold a slot.
    blockers: Vec<Link>,
    blocker_count: usize,
}

#[derive(Serialize)]
struct Link {
    label: String,
    href: String,
}

impl Overview {
    /// The members of each kind must be next to each other.
    pub(super) fn of(members: &[Member], filter: &Filter) -> Self {
        let kinds = || members.chunk_by(|a, b| a.kind_id == b.kind_id);
        Self {
            health: health(members, filter),
            versions: kinds().filter_map(|kind| versions(kind, filter)).collect(),
            rollouts: kinds().filter_map(|kind| rollout(kind, filter)).collect(),
        }
    }
}

fn health(members: &[Member], filter: &Filter) -> Vec<Share> {
    let counts = tally(members.iter().map(|member| Standing::of(&member.row)));
    let shown = Standing::ALL.into_iter().filter(|it| *it != Standing::Unknown || counts.contains_key(it));
    let share =
        |standing| Share::choosing(filter, |it| &mut it.health, Standing::as_str(standing), counts.get(&standing));
    lay_out(shown.map(share).collect())
}

fn versions(members: &[Member], filter: &Filter) -> Option<Versions> {
    let first = members.first()?;
    let deployed = members.iter().map(|member| member.row.chart_version.as_str()).filter(|it| !it.is_empty());
    let mut counts = Vec::from_iter(tally(deployed));
    counts.sort_by_cached_key(|(version, _)| Reverse(Version::parse(version).ok()));
    let older = counts.split_off(counts.len().min(MAX_VERSIONS));

    let filter = Filter { kind: first.kind_id.into(), ..filter.clone() };
    let share = |(version, count): (&str, usize)| Share::choosing(&filter, |it| &mut it.version, version, Some(&count));
    let mut shares: Vec<Share> = counts.into_iter().map(share).collect();
    if !older.is_empty() {
        shares.push(Share { label: "older".into(), count: older.iter().map(|it| it.1).sum(), ..Share::default() });
    }
    (!shares.is_empty()).then(|| Versions { kind: first.row.kind.clone(), shares: lay_out(shares) })
}

/// `None` if no release of the kind is upgrading or waiting to.
fn rollout(members: &[Member], filter: &Filter) -> Option<Rollout> {
    use RolloutStage::{Behind, Done, Upgrading, Waiting};
    let is_moving = |member: &&Member| matches!(member.row.rollout, Some(Upgrading | Waiting));
    let first = members.iter().find(is_moving)?;
    let targets = tally(members.iter().filter(is_moving).filter_map(|it| it.row.latest_chart_version.as_deref()));
    let counts = tally(members.iter().filter_map(|member| member.row.rollout));

    let filter = Filter { kind: first.kind_id.into(), ..filter.clone() };
    let share = |stage| Share::choosing(&filter, |it| &mut it.rollout, RolloutStage::as_str(stage), counts.get(&stage));
    let is_blocker = |it: &&Member| it.row.rollout == Some(Upgrading) && Standing::of(&it.row) == Standing::Degraded;
    let link = |Member { resource, row, .. }: &Member| Link {
        label: format!("{}/{}", row.namespace, row.name).trim_start_matches('/').into(),
        href: release_path(resource, &row.namespace, &row.name),
    };
    Some(Rollout {
        kind: first.row.kind.clone(),
        target: targets.into_iter().max_by_key(|(_, count)| *count).map(|(version, _)| version.into()),
        done: counts.get(&Done).copied().unwrap_or(0),
        total: counts.values().sum(),
        shares: lay_out([Done, Upgrading, Waiting, Behind].map(share).into()),
        blockers: members.iter().filter(is_blocker).take(MAX_BLOCKERS).map(link).collect(),
        blocker_count: members.iter().filter(is_blocker).count(),
    })
}

impl Share {
    /// A share whose link sets one field of the filter to `label`.
    fn choosing(filter: &Filter, field: fn(&mut Filter) -> &mut String, label: &str, count: Option<&usize>) -> Self {
        let is_chosen = field(&mut filter.clone()).eq_ignore_ascii_case(label);
        let href = filter.href(|filter| *field(filter) = if is_chosen { String::new() } else { label.into() });
        Self { label: label.into(), count: count.copied().unwrap_or(0), href: Some(href), is_chosen, ..Self::default() }
    }
}

/// Places the shares side by side. One release in ten thousand still gets a segment that can be seen.
fn lay_out(mut shares: Vec<Share>) -> Vec<Share> {
    let total: usize = shares.iter().map(|share| share.count).sum();
    let weight = |share: &Share| if share.count == 0 { 0.0 } else { (share.count as f64).max(total as f64 / 120.0) };
    let whole = shares.iter().map(weight).sum::<f64>().max(1.0);
    let mut start = 0.0;
    for share in &mut shares {
        share.start = start;
        share.width = 100.0 * weight(share) / whole;
        start += share.width;
    }
    shares
}

fn tally<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    for item in items {
        *counts.entry(item).or_default() += 1;
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::health::Health;
    use crate::preview::status::Row;
    use crate::ui::fleet::fixtures::member;

    fn counts(shares: &[Share]) -> Vec<(&str, usize)> {
        shares.iter().map(|share| (share.label.as_str(), share.count)).collect()
    }

    #[test]
    fn versions_are_in_semantic_order_and_the_oldest_are_counted_together() {
        let members = ["1.9.0", "1.10.0", "1.10.0", "2.0.0-rc.1", "2.0.0", "0.1.0", "nightly", ""]
            .map(|version| member("a", Row { chart_version: version.into(), ..Row::default() }));
        let shares = versions(&members, &Filter::default()).unwrap().shares;
        assert_eq!(counts(&shares), [("2.0.0", 1), ("2.0.0-rc.1", 1), ("1.10.0", 2), ("1.9.0", 1), ("older", 2)]);
        assert_eq!(shares.last().map(|last| (last.start + last.width).round()), Some(100.0));
    }

    #[test]
    fn a_rollout_is_shown_while_a_release_upgrades_or_waits_and_names_what_blocks_it() {
        let at = |name, stage, health| {
            let latest_chart_version = Some("2.0.0".into());
            member(name, Row { rollout: Some(stage), health: Some(health), latest_chart_version, ..Row::default() })
        };
        let members = [
            at("done", RolloutStage::Done, Health::Degraded),
            at("pinned", RolloutStage::Behind, Health::Healthy),
            at("slow", RolloutStage::Upgrading, Health::Progressing),
            at("broken", RolloutStage::Upgrading, Health::Degraded),
            at("queued", RolloutStage::Waiting, Health::Healthy),
        ];
        assert!(rollout(&members[..2], &Filter::default()).is_none());
        let found = rollout(&members, &Filter::default()).unwrap();
        assert_eq!(counts(&found.shares), [("Done", 1), ("Upgrading", 2), ("Waiting", 1), ("Behind", 1)]);
        assert_eq!((found.target.as_deref(), found.done, found.total), (Some("2.0.0"), 1, 5));
        assert_eq!(found.blockers.iter().map(|link| link.label.as_str()).collect::<Vec<_>>(), ["shop/broken"]);
    }
}
