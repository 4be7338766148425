//! The pages of the docs that walk through a task, each run as one shell session.

use std::fs;

use super::Project;
use crate::support::{Cluster, repository};

/// The contents of the fenced blocks that are marked with `language`.
fn blocks<'a>(markdown: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = markdown.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

#[test]
fn the_tutorial_works() {
    assert_prints_what_it_shows("docs/tutorial.md");
}

#[test]
fn the_guide_to_upgrading_works() {
    assert_prints_what_it_shows("docs/upgrading.md");
}

fn assert_prints_what_it_shows(path: &str) {
    let page = fs::read_to_string(repository(path)).unwrap();
    let script = format!("trap 'jobs -p | xargs kill 2>/dev/null || true' EXIT\n{}", blocks(&page, "sh").concat());
    let home = Project::empty("home");
    let printed = Cluster::shared().command("bash").args(["-euo", "pipefail", "-c", &script]).dir(&home.dir).run();

    let shown = blocks(&page, "text");
    assert!(!shown.is_empty());
    let mut rest = printed.as_str();
    for line in shown.iter().flat_map(|block| block.lines()) {
        rest = rest.split_once(line).unwrap_or_else(|| panic!("{line:?} is not in the rest of:\n{printed}")).1;
    }
}
