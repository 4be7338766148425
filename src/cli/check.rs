//! `helm-operator check`: prints where a project's files disagree.

use std::path::PathBuf;
use std::process::ExitCode;

use anstream::{eprintln, println};
use anstyle::AnsiColor;

use super::{Outcome, runtime};
use crate::scaffold::{self, Findings};

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_name = "FILE", default_value = "watches.yaml")]
    watches_file: PathBuf,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
}

pub fn run(args: &Args) -> Outcome {
    let Findings { problems, warnings } = runtime::block_on(|| scaffold::check(&args.watches_file))?;
    let red = AnsiColor::Red.on_default().bold();
    let yellow = AnsiColor::Yellow.on_default().bold();
    for warning in &warnings {
        eprintln!("{yellow}Warning:{yellow:#} {warning}");
    }
    for problem in &problems {
        eprintln!("{red}Error:{red:#} {}", problem.trim_end());
    }
    if !problems.is_empty() || (args.strict && !warnings.is_empty()) {
        return Ok(ExitCode::FAILURE);
    }
    if warnings.is_empty() {
        println!("The watches, charts, samples, CRDs and RBAC agree.");
    } else {
        println!("Nothing blocks the operator or its samples. With --strict, the warnings fail this check.");
    }
    Ok(ExitCode::SUCCESS)
}
