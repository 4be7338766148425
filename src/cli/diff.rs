//! `helm-operator diff`: prints what applying custom resources would change.

use std::process::ExitCode;

use anstream::{eprintln, println};
use anstyle::{AnsiColor, Style};

use super::render::Resources;
use super::{Outcome, runtime};
use crate::preview;

/// The exit code for a failure. As with `kubectl diff`, 1 means that something would change.
pub const FAILURE: u8 = 2;

pub fn run(resources: &Resources) -> Outcome {
    runtime::block_on(|| diff(resources))?
}

async fn diff(resources: &Resources) -> Outcome {
    let local = preview::cluster::connect().await?;
    let (inputs, proposals) = resources.load(local.cluster.api.default_namespace())?;

    let mut differs = false;
    for proposal in &proposals {
        let forecast = preview::forecast(&local, proposal, &inputs).await?;
        for change in &forecast.changes {
            for (index, line) in preview::unified(change, &forecast.redactor).lines().enumerate() {
                let style = match line.chars().next() {
                    _ if index < 2 => Style::new().bold(),
                    Some('+') => AnsiColor::Green.on_default(),
                    Some('-') => AnsiColor::Red.on_default(),
                    Some('@') => AnsiColor::Cyan.on_default(),
                    _ => Style::new(),
                };
                println!("{style}{line}{style:#}");
                differs = true;
            }
        }
        for note in &forecast.notes {
            eprintln!("{}: {note}", proposal.title);
        }
        differs |= forecast.runs_hooks;
    }
    Ok(ExitCode::from(u8::from(differs)))
}
