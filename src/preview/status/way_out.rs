//! What each reason of `Ready` means, and its way out. Both come from the table in the reference, which a test of
//! `ReadyReason` keeps complete, so what users are shown and the manual cannot disagree.

use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;

use crate::resource::ReadyReason;

const REFERENCE: &str = include_str!("../../../docs/reference.md");
const HEADING: &str = "### Reasons of `Ready`";
/// The row for a resource that has no reason yet.
const NOT_SEEN: [&str; 2] = [
    "The operator has not seen this generation of the resource.",
    "If this lasts, check that the operator is running, and that its namespaces and selectors cover the resource.",
];

static LINK: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\[([^\]]*)\]\([^)]*\)").expect("the pattern is valid"));

/// Both fields are empty for a reason that this version does not know.
#[derive(Serialize)]
pub struct WayOut {
    meaning: Option<Prose>,
    advice: Vec<Prose>,
}

/// A text that is split at its backticks, so every second piece is code.
#[derive(PartialEq, Serialize)]
struct Prose(Vec<String>);

impl WayOut {
    /// `for_pods` has the way out for each Pod that has a problem.
    pub fn of<'a>(reason: &str, for_pods: impl Iterator<Item = &'a str>) -> Self {
        let row =
            if reason.is_empty() { Some(NOT_SEEN) } else { rows().find(|(it, _)| *it == reason).map(|(_, row)| row) };
        let mut advice = Vec::new();
        for prose in for_pods.map(Prose::of) {
            if !advice.contains(&prose) {
                advice.push(prose);
            }
        }
        if advice.is_empty() || !is_about_objects(reason) {
            advice.extend(row.map(|[_, general]| Prose::of(general)));
        }
        Self { meaning: row.map(|[meaning, _]| Prose::of(meaning)), advice }
    }

    /// Has no advice where that depends on Pods, which have not been read yet.
    pub fn before_reading_pods(reason: &str) -> Self {
        let mut way_out = Self::of(reason, std::iter::empty());
        if is_about_objects(reason) {
            way_out.advice.clear();
        }
        way_out
    }

    /// The advice in one line, with backticks around code.
    pub fn advice(&self) -> String {
        self.advice.iter().map(|Prose(pieces)| pieces.join("`")).collect::<Vec<_>>().join(" ")
    }
}

impl Prose {
    fn of(markdown: &str) -> Self {
        Self(LINK.replace_all(markdown, "$1").split('`').map(str::to_owned).collect())
    }
}

/// For these reasons, what a Pod needs says more than the general advice.
fn is_about_objects(reason: &str) -> bool {
    [ReadyReason::Degraded, ReadyReason::Progressing].iter().any(|it| it.as_str() == reason)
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

    #[test]
    fn the_advice_for_pods_comes_first_and_once() {
        let cases: [(&str, &[&str], &str); 6] = [
            ("Healthy", &[], "Nothing is needed."),
            ("ReconcileError", &[], "Mend the cause that the message gives. The operator retries by itself."),
            ("Progressing", &[], "Wait, or look at the object that the message names."),
            ("Progressing", &["A.", "`B`.", "A."], "A. `B`."),
            ("Upgrading", &["A."], "A. Wait."),
            ("FromALaterVersion", &[], ""),
        ];
        for (reason, for_pods, expected) in cases {
            assert_eq!(WayOut::of(reason, for_pods.iter().copied()).advice(), expected, "{reason}");
        }
        assert_eq!(WayOut::before_reading_pods("Progressing").advice(), "");
        assert_eq!(WayOut::before_reading_pods("Upgrading").advice(), "Wait.");
    }

    #[test]
    fn no_markdown_is_left_in_a_way_out() {
        for Prose(pieces) in rows().flat_map(|(_, row)| row.map(Prose::of)) {
            let text = pieces.concat();
            assert!(pieces.len() % 2 == 1, "{text} has an open backtick");
            assert!(!text.contains("](") && !text.contains("**"), "{text}");
        }
    }
}
