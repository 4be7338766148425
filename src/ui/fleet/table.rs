//! One page of the table of releases, with the broken first.

use serde::Serialize;

use super::{Filter, Member, Standing};
use crate::json;
use crate::preview::status::{RolloutStage, Row};
use crate::ui::routes::release_path;

/// The browser gets only one page, which is why it stays quick with any number of releases.
const PAGE_SIZE: usize = 50;
/// The release's own page has the whole message.
const MAX_MESSAGE: usize = 300;

#[derive(Serialize)]
pub struct Table {
    entries: Vec<Entry>,
    /// The number of matching releases on all pages.
    count: usize,
    /// The position of the first entry among those, from 1.
    first: usize,
    previous: Option<String>,
    next: Option<String>,
}

#[derive(Serialize)]
struct Entry {
    row: Row,
    standing: Standing,
    href: String,
}

impl Table {
    pub(super) fn of(members: &[Member], filter: &Filter) -> Self {
        let mut selected = filter.select(members);
        selected.sort_by_key(|Member { row, .. }| {
            // Most of a fleet may be waiting for a rollout, which must not bury the few releases that have drifted.
            let is_in_order = row.synced || row.rollout == Some(RolloutStage::Waiting);
            (Standing::of(row), is_in_order, &row.namespace, &row.name)
        });
        let pages = selected.len().div_ceil(PAGE_SIZE).max(1);
        let page = filter.page.parse().unwrap_or(1).clamp(1, pages);
        let skipped = (page - 1) * PAGE_SIZE;
        let entry = |Member { resource, row, .. }: &Member| Entry {
            row: Row { message: json::shorten(row.message.clone(), MAX_MESSAGE), ..Row::clone(row) },
            standing: Standing::of(row),
            href: release_path(resource, &row.namespace, &row.name),
        };
        let href = |page: usize| filter.href(|filter| filter.page = page.to_string());
        Self {
            entries: selected.iter().copied().skip(skipped).take(PAGE_SIZE).map(entry).collect(),
            count: selected.len(),
            first: skipped + 1,
            previous: (page > 1).then(|| href(page - 1)),
            next: (page < pages).then(|| href(page + 1)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::health::Health::{self, *};
    use crate::ui::fleet::fixtures::member;

    fn row(health: Option<Health>, synced: bool) -> Row {
        Row { health, ready: health == Some(Healthy), synced, ..Row::default() }
    }

    #[test]
    fn the_broken_come_first_and_the_drifted_before_the_other_healthy_ones() {
        let members = [
            member("a", row(Some(Healthy), true)),
            member("b-queued", Row { rollout: Some(RolloutStage::Waiting), ..row(Some(Healthy), false) }),
            member("drifted", row(Some(Healthy), false)),
            member("suspended", row(Some(Suspended), true)),
            member("new", row(None, false)),
            member("slow", row(Some(Progressing), true)),
            member("z", row(Some(Degraded), true)),
        ];
        let names: Vec<_> = Table::of(&members, &Filter::default()).entries.into_iter().map(|it| it.row.name).collect();
        assert_eq!(names, ["z", "slow", "new", "suspended", "drifted", "a", "b-queued"]);
    }

    #[test]
    fn a_page_number_out_of_range_gives_the_nearest_page() {
        let members: Vec<_> = (0..120).map(|n| member(&n.to_string(), Row::default())).collect();
        let cases = [
            ("", 1, 50, None, Some("/?page=2")),
            ("0", 1, 50, None, Some("/?page=2")),
            ("-1", 1, 50, None, Some("/?page=2")),
            ("2", 51, 50, Some("/?page=1"), Some("/?page=3")),
            ("99", 101, 20, Some("/?page=2"), None),
        ];
        for (page, first, length, previous, next) in cases {
            let table = Table::of(&members, &Filter { page: page.into(), ..Filter::default() });
            let found = (table.first, table.entries.len(), table.previous.as_deref(), table.next.as_deref());
            assert_eq!(found, (first, length, previous, next), "{page}");
        }
    }
}
