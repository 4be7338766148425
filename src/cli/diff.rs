//! `helm-operator diff`: prints what applying custom resources would change, or what would happen to all that exist.

mod fleet;

use std::process::ExitCode;
use std::sync::Arc;

use anstream::{eprintln, println};
use anstyle::{AnsiColor, Style};
use helm_chart::HelmVersion;

use super::cluster_flags::ClusterFlags;
use super::render::Resources;
use super::{Failure, Outcome, runtime};
use crate::preview::{self, Charts, DryRuns, Forecaster};
use crate::repository::Wanted;
use crate::storage::Histories;
use crate::watches::{Watch, WhatIf};

/// The exit code for a failure. As with `kubectl diff`, 1 means that something would change.
pub const FAILURE: u8 = 2;

#[derive(clap::Args)]
#[command(
    mut_arg("files", |files| files.required_unless_present("all")),
    mut_arg("namespace", |namespace| namespace.help("The namespace of resources that name none. With --all, the only one to look in")),
)]
pub struct Args {
    #[command(flatten)]
    resources: Resources,
    /// Show what would happen to every resource in the cluster, with like changes grouped
    #[arg(long, conflicts_with = "files")]
    all: bool,
    /// Look only at the resources of this kind
    #[arg(long, conflicts_with = "files")]
    kind: Option<String>,
    /// Suppose that watches.yaml had this `version` for its charts from repositories
    #[arg(long, value_name = "VERSION", value_parser = Wanted::parse)]
    chart_version: Option<Wanted>,
    /// Suppose that watches.yaml had this `helmVersion`
    #[arg(long, value_name = "3|4")]
    helm_version: Option<HelmVersion>,
    /// The form of the output of --all [default: text]
    #[arg(short, long, value_name = "FORMAT", conflicts_with = "files")]
    output: Option<Output>,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Text,
    Json,
}

pub fn run(args: &Args) -> Outcome {
    runtime::block_on(|| diff(args))?
}

async fn diff(args: &Args) -> Outcome {
    let local = args.cluster.connect().await?;
    let watches = args.watches()?;
    let charts = Charts::in_cluster(&watches, &local.cluster.api).await;
    if args.all {
        let forecaster =
            Forecaster { local: &local, charts: &charts, inputs: &[], histories: Some(Histories::default()) };
        return fleet::diff(
            &forecaster,
            &watches,
            args.resources.namespace.as_deref(),
            args.output.unwrap_or(Output::Text),
        )
        .await;
    }
    let (inputs, proposals) = args.resources.load(&watches, local.cluster.api.default_namespace())?;
    let forecaster = Forecaster { local: &local, charts: &charts, inputs: &inputs, histories: None };
    let mut differs = false;
    for proposal in &proposals {
        let forecast = forecaster.forecast(proposal, DryRuns::Send).await?;
        for change in &forecast.changes {
            let diff = preview::unified(change, &forecast.redactor);
            print_diff(&diff);
            differs |= !diff.is_empty();
        }
        for note in forecast.notes.iter().chain(&forecast.refusals) {
            eprintln!("{}: {note}", proposal.title);
        }
        differs |= forecast.runs_hooks;
    }
    Ok(ExitCode::from(u8::from(differs)))
}

impl Args {
    fn watches(&self) -> Result<Vec<Arc<Watch>>, Failure> {
        let what_if = WhatIf { chart_version: self.chart_version.clone(), helm_version: self.helm_version };
        let mut watches = self.resources.watches(&what_if)?;
        if let Some(kind) = &self.kind {
            watches.retain(|watch| watch.kind.eq_ignore_ascii_case(kind));
            if watches.is_empty() {
                return Err(format!("no watch is for the kind {kind}").into());
            }
        }
        if self.chart_version.is_some() && watches.iter().all(|watch| watch.chart.repository().is_none()) {
            let advice = "to try another version of a bundled chart, replace it with `helm-operator update api`";
            return Err(format!("--chart-version needs a chart from a repository; {advice}").into());
        }
        Ok(watches)
    }
}

pub(super) fn print_diff(diff: &str) {
    for line in diff.lines() {
        let style = match line.chars().next() {
            _ if line.starts_with("--- ") || line.starts_with("+++ ") => Style::new().bold(),
            Some('+') => AnsiColor::Green.on_default(),
            Some('-') => AnsiColor::Red.on_default(),
            Some('@') => AnsiColor::Cyan.on_default(),
            _ => Style::new(),
        };
        println!("{style}{line}{style:#}");
    }
}
