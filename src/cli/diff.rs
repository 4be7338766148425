//! `diff`.

use std::process::ExitCode;

use anstream::{eprintln, println};
use anstyle::{AnsiColor, Style};

use super::render::Resources;
use super::{Outcome, runtime};
use crate::preview;
use crate::release::view;

/// As with `kubectl diff`, 1 is taken: it says that something would change.
pub const FAILURE: u8 = 2;

pub fn run(resources: &Resources) -> Outcome {
    runtime::block_on(|| diff(resources))?
}

async fn diff(resources: &Resources) -> Outcome {
    let cluster = view::connect().await?;
    let (inputs, proposals) = resources.load(cluster.api.default_namespace())?;

    let mut differs = false;
    for proposal in &proposals {
        let forecast = preview::forecast(&cluster, proposal, &inputs).await?;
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
        forecast.notes.iter().for_each(|note| eprintln!("{}: {note}", proposal.title));
        differs |= forecast.runs_hooks;
    }
    Ok(ExitCode::from(u8::from(differs)))
}
