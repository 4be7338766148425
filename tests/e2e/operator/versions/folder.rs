//! A folder as the repository: a checkout that git-sync swaps, or a chart that its author edits.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use super::follow;
use crate::support::TestEnv;
use crate::support::packages::{VERSIONED, package, write_chart};

#[test]
fn a_folder_is_followed_through_a_link_and_a_broken_chart_changes_nothing() {
    let env = TestEnv::new("folder", &[VERSIONED]);
    let path = |name: &str| env.dir().join(name);
    let check_out = |commit: &str| {
        symlink(commit, path("next")).unwrap();
        fs::rename(path("next"), path("current")).unwrap();
    };
    write_chart(&path("first/charts/app"), "1.0.0", &[VERSIONED]);
    check_out("first");
    follow(&env, "current/charts", json!({}), json!({}));
    let operator = env.start_operator();
    env.deploy(json!({}));

    package(&path("second/charts"), "1.0.0", &[VERSIONED]);
    write_chart(&path("second/charts/app"), "1.1.0", &[VERSIONED]);
    check_out("second");
    env.wait_for_message("x", "1.1.0");

    let template = "second/charts/app/templates/0.yaml";
    env.write(template, &VERSIONED[..VERSIONED.find("}}").unwrap()]);
    operator.wait_for_log("unclosed action");
    fs::remove_file(path(template)).unwrap();
    operator.wait_for_log("has no templates");
    env.force_reconcile("x");
    env.wait_for_ready("x");
    assert_eq!(env.history("x"), "1 superseded, 2 deployed");

    // Unlike a version on a server, one in a folder may be edited.
    env.write(template, &VERSIONED.replace("{{ .Values.message }}", " edited"));
    env.wait_for_message("x", "1.1.0 edited");
}
