//! The function table against the names of Sprig 3.3.0.

use std::collections::BTreeSet;

use go_template::Function;

use crate::{TABLES, render};

#[test]
fn every_name_is_there_once_and_no_other() {
    let mut ours: Vec<_> = sprig::functions().chain(sprig::environment_functions()).map(Function::name).collect();
    ours.sort_unstable();
    assert_eq!(ours, include_str!("../cases/names.txt").split_whitespace().collect::<Vec<_>>());
}

#[test]
fn every_function_has_a_case_that_helm_checks() {
    let lines = TABLES.iter().flat_map(|table| table.lines()).filter(|line| !line.starts_with("# "));
    let words: BTreeSet<_> = lines.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_')).collect();
    let untested: Vec<_> = sprig::functions().map(Function::name).filter(|name| !words.contains(name)).collect();
    assert_eq!(untested, [""; 0]);
}

#[test]
fn environment_is_out_of_reach_unless_asked_for() {
    for name in ["env", "expandenv"] {
        let error = render(&format!(r#"{{{{ {name} "PATH" }}}}"#)).unwrap_err();
        assert_eq!(error.message(), format!(r#"function "{name}" not defined"#));
    }
}
