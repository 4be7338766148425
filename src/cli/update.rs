//! `update api`: brings a kind's CRD and rules up to date with its chart.

use std::process::ExitCode;

use anstream::println;

use super::{Outcome, create, runtime};
use crate::scaffold::{self, ChartChange, Update};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Regenerate a kind's CRD and its rules in the role, keeping what you added to them
    #[command(after_help = super::examples::UPDATE_API)]
    Api(Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// The kind, as watches.yaml has it
    #[arg(long)]
    kind: String,
    /// The API group, if several have this kind
    #[arg(long)]
    group: Option<String>,
    /// First replace the chart with this one, which is named as for `create api`
    #[arg(long, value_name = "CHART")]
    helm_chart: Option<String>,
    /// The URL of the repository that has --helm-chart
    #[arg(long, value_name = "URL", requires = "helm_chart")]
    helm_chart_repo: Option<String>,
    /// A version of the chart, or a constraint. Without --helm-chart, the new `version` of a chart from a repository
    #[arg(long, value_name = "VERSION")]
    helm_chart_version: Option<String>,
    /// Add the chart beside the versions that the project has, so that resources can pin those
    #[arg(long, requires = "helm_chart")]
    keep_versions: bool,
    /// Make changes that could refuse existing resources too
    #[arg(long)]
    force: bool,
    /// List every file that is written
    #[arg(long)]
    verbose: bool,
}

pub fn run(Command::Api(args): Command) -> Outcome {
    let chart = match (args.helm_chart, args.helm_chart_version) {
        (None, None) => ChartChange::None,
        (None, Some(version)) => ChartChange::Version(version),
        (Some(chart), version) => {
            let reference = crate::repository::Reference { chart, repository: args.helm_chart_repo, version };
            if args.keep_versions { ChartChange::Add(reference) } else { ChartChange::Replace(reference) }
        }
    };
    let update = Update { kind: args.kind, group: args.group, chart, force: args.force };
    let root = std::env::current_dir()?;
    let report = runtime::block_on(|| scaffold::update_api(&root, &update))??;
    create::print_report(&report, args.verbose);
    if report.written.is_empty() {
        println!("The CRD and the role are up to date.");
    } else {
        println!(
            "\nNext, `helm-operator check` tests the project, and `helm-operator diff --all` shows what would change."
        );
    }
    Ok(ExitCode::SUCCESS)
}
