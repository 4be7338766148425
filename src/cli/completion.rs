//! `helm-operator completion`: prints a shell's completion script.

use std::process::ExitCode;

use clap::CommandFactory;

use super::{Cli, Outcome};

#[derive(clap::Args)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: &Args) -> Outcome {
    // The generator panics if it cannot write, so it gets a buffer rather than a pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), env!("CARGO_PKG_NAME"), &mut script);
    // For bash, clap_complete 4.6 spells the dash in our name in two ways, and its script then completes no flag.
    anstream::print!("{}", String::from_utf8_lossy(&script).replace("helm__subcmd__operator", "helm__operator"));
    Ok(ExitCode::SUCCESS)
}
