//! `helm-operator version`.

use std::env::consts::{ARCH, OS};
use std::io::Write;
use std::process::ExitCode;

use super::Outcome;

pub fn run() -> Outcome {
    let version = env!("CARGO_PKG_VERSION");
    let commit = option_env!("GIT_COMMIT").unwrap_or("unknown");
    writeln!(
        std::io::stdout(),
        r#"helm-operator version: "v{version}", commit: "{commit}", os: "{OS}", arch: "{ARCH}""#
    )?;
    Ok(ExitCode::SUCCESS)
}
