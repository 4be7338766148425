//! The pages of the docs that walk through a task, each run as one shell session.

use std::{fs, thread};

use super::Project;
use crate::support::{Cluster, Cmd, eventually, repository};

/// The contents of the fenced blocks that are marked with `language`.
pub fn blocks<'a>(markdown: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = markdown.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

#[test]
fn the_example_of_the_readme_renders() {
    let readme = fs::read_to_string(repository("README.md")).unwrap();
    let (watches, resource) = blocks(&readme, "yaml")[0].split_once("---\n").unwrap();
    let project = Project::init("readme", "--group demo --kind Nginx");
    project.write("watches.yaml", watches);
    project.write("web.yaml", resource);
    assert!(project.command("render -f web.yaml").run().contains("replicas: 2"));
}

#[test]
fn the_tutorial_works() {
    assert_prints_what_it_shows("docs/tutorial.md");
}

#[test]
fn the_guide_to_upgrading_works() {
    assert_prints_what_it_shows("docs/upgrading.md");
}

#[test]
fn the_guide_to_designing_an_api_works() {
    // The server's Pod runs, and then the test's Pod succeeds. No kubelet is here to say so.
    let kubelet = thread::spawn(|| {
        let kubectl = |words: &str| Cluster::shared().kubectl(words).words("--namespace=orders");
        for (pod, phase) in [("main-0", "Running"), ("main-test", "Succeeded")] {
            let status =
                serde_json::json!({"status": {"phase": phase, "conditions": [{"type": "Ready", "status": "True"}]}});
            let patch =
                || kubectl("patch pod --type=merge --subresource=status").args([pod, "-p", &status.to_string()]);
            eventually(&format!("{pod} exists"), || patch().output().code == Some(0));
        }
    });
    assert_prints_what_it_shows("docs/api-design.md");
    kubelet.join().unwrap();
}

fn assert_prints_what_it_shows(path: &str) {
    assert_shell_prints_what_it_shows(shell(), path);
}

/// A page may wait in a loop, which must not hold up the whole run if what it waits for never comes.
pub fn shell() -> Cmd {
    Cluster::shared().command("timeout").words("600 bash")
}

pub fn assert_shell_prints_what_it_shows(bash: Cmd, path: &str) {
    let page = fs::read_to_string(repository(path)).unwrap();
    let script = format!("trap 'jobs -p | xargs kill 2>/dev/null || true' EXIT\n{}", blocks(&page, "sh").concat());
    let home = Project::empty("home");
    let bash = bash.env("CHECKOUT", repository(""));
    let printed = bash.args(["-euo", "pipefail", "-c", &script]).dir(&home.dir).run();

    let shown = blocks(&page, "text");
    assert!(!shown.is_empty());
    let mut rest = printed.as_str();
    for line in shown.iter().flat_map(|block| block.lines()) {
        rest = rest.split_once(line).unwrap_or_else(|| panic!("{line:?} is not in the rest of:\n{printed}")).1;
    }
}
