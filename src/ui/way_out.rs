//! What each reason of `Ready` means, and its way out. Both come from the table in the reference, which a test of
//! `ReadyReason` keeps complete, so the page and the manual cannot disagree.

use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;

const REFERENCE: &str = include_str!("../../docs/reference.md");
const HEADING: &str = "### Reasons of `Ready`";
/// The row for a resource that has no reason yet.
const NOT_SEEN: [&str; 2] = [
    "The operator has not seen this generation of the resource.",
    "If this lasts, check that the operator is running, and that its namespaces and selectors cover the resource.",
];

static LINK: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\[([^\]]*)\]\([^)]*\)").expect("the pattern is valid"));

/// Each text is split at its backticks, so every second piece is code.
#[derive(Serialize)]
pub struct WayOut {
    meaning: Vec<String>,
    advice: Vec<String>,
}

impl WayOut {
    /// `None` for a reason that this version does not know.
    pub fn of(reason: &str) -> Option<Self> {
        let [meaning, advice] = if reason.is_empty() { NOT_SEEN } else { rows().find(|(it, _)| *it == reason)?.1 };
        let pieces = |markdown| LINK.replace_all(markdown, "$1").split('`').map(str::to_owned).collect();
        Some(Self { meaning: pieces(meaning), advice: pieces(advice) })
    }
}

fn rows() -> impl Iterator<Item = (&'static str, [&'static str; 2])> {
    let section = REFERENCE.lines().skip_while(|line| *line != HEADING).skip(1);
    section.take_while(|line| !line.starts_with('#')).filter_map(|line| {
        let mut cells = line.strip_prefix("| `")?.split('|').map(str::trim);
        Some((cells.next()?.strip_suffix('`')?, [cells.next()?, cells.next()?]))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resource::ReadyReason;

    #[test]
    fn the_first_and_the_last_reason_have_a_way_out_and_an_unknown_one_has_none() {
        for reason in [ReadyReason::Healthy, ReadyReason::ReconcileError] {
            assert!(WayOut::of(reason.as_str()).is_some(), "{reason:?}");
        }
        assert!(WayOut::of("Reason").is_none());
    }

    #[test]
    fn no_markdown_is_left_in_a_way_out() {
        for (reason, _) in rows() {
            let WayOut { meaning, advice } = WayOut::of(reason).unwrap();
            assert!(meaning.len() % 2 == 1 && advice.len() % 2 == 1, "{reason} has an open backtick");
            let text = meaning.concat() + &advice.concat();
            assert!(!text.contains("](") && !text.contains("**"), "{text}");
        }
    }
}
