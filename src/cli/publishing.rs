//! What `chart`, `bundle` and `catalog` share: manifests come in on standard input, and a summary goes out.

use std::io::{self, IsTerminal, Read};
use std::process::ExitCode;

use anstream::{eprintln, println};
use anstyle::AnsiColor;
use helm_chart::yaml;
use serde_json::Value;

use super::Failure;
use crate::scaffold::Report;

/// `kustomization` is the folder whose objects the command expects.
pub fn read_manifests(kustomization: &str) -> Result<Vec<Value>, Failure> {
    if io::stdin().is_terminal() {
        return Err(format!("pipe the output of `kubectl kustomize {kustomization}` into this command").into());
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let objects = yaml::decode(&bytes).and_then(|text| yaml::documents(&text));
    Ok(objects.map_err(|error| format!("standard input: {error}"))?)
}

pub fn print_summary(report: &Report, written: &str) -> ExitCode {
    let yellow = AnsiColor::Yellow.on_default().bold();
    for note in &report.notes {
        eprintln!("{yellow}Warning:{yellow:#} {note}");
    }
    println!("Wrote {written}.");
    ExitCode::SUCCESS
}
