//! `create api`, and what it shares with `init`.

use std::process::ExitCode;

use anstream::println;
use anstyle::{AnsiColor, Style};
use clap::builder::PossibleValuesParser;

use super::{Outcome, runtime};
use crate::scaffold::{self, NewApi, Report, Source, Written};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a kind of custom resource, with its chart, CRD, sample and RBAC rules
    Api(Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// The API group, without the project's domain [default with --helm-chart: charts]
    #[arg(long)]
    group: Option<String>,
    /// The API version [default: v1alpha1]
    #[arg(long)]
    version: Option<String>,
    /// The kind [default with --helm-chart: the chart's name in CamelCase]
    #[arg(long)]
    kind: Option<String>,
    /// A folder, an archive, a URL, oci://HOST/PATH, REPOSITORY/NAME, or a name in --helm-chart-repo [default: an Nginx chart]
    #[arg(long, value_name = "CHART")]
    helm_chart: Option<String>,
    /// The URL of the repository that has --helm-chart
    #[arg(long, value_name = "URL", requires = "helm_chart")]
    helm_chart_repo: Option<String>,
    /// A version of the chart, or a constraint such as ^1.2 [default: the newest]
    #[arg(long, value_name = "VERSION", requires = "helm_chart")]
    helm_chart_version: Option<String>,
    /// List every file that is written
    #[arg(long)]
    verbose: bool,
    /// Accepted for operator-sdk's sake: Helm is the only plugin
    #[arg(long, value_name = "PLUGIN", value_parser = plugin_names(), hide_possible_values = true)]
    plugins: Option<String>,
    #[arg(long, hide = true, value_parser = ["v1"])]
    crd_version: Option<String>,
}

fn plugin_names() -> PossibleValuesParser {
    ["helm", "helm/v1", "helm.sdk.operatorframework.io", "helm.sdk.operatorframework.io/v1"].into()
}

pub fn run(Command::Api(args): Command) -> Outcome {
    let api = args.new_api().ok_or(scaffold::Error::NothingToCreate)?;
    let root = std::env::current_dir()?;
    args.finish(runtime::block_on(|| scaffold::create_api(&root, &api))??)
}

impl Args {
    /// `None` if no flag asks for a kind.
    pub fn new_api(&self) -> Option<NewApi> {
        let given = |flag: &Option<String>| flag.clone().filter(|value| !value.is_empty());
        [&self.group, &self.version, &self.kind, &self.helm_chart].into_iter().find_map(given)?;
        Some(NewApi {
            group: given(&self.group),
            version: given(&self.version).unwrap_or_else(|| "v1alpha1".to_owned()),
            kind: given(&self.kind),
            source: given(&self.helm_chart).map(|chart| Source {
                chart,
                repository: given(&self.helm_chart_repo),
                version: given(&self.helm_chart_version),
            }),
        })
    }

    pub fn finish(&self, report: Report) -> Outcome {
        let green = AnsiColor::Green.on_default();
        let yellow = AnsiColor::Yellow.on_default();
        let bold = Style::new().bold();
        let mut lines: Vec<_> = report.written.iter().map(|file| self.describe(file)).collect();
        lines.dedup();
        for (verb, path) in lines {
            println!("{green}{verb:>7}{green:#} {path}");
        }
        for note in &report.notes {
            println!("\n{yellow}Note:{yellow:#} {note}");
        }
        println!("\n{bold}Next:{bold:#}");
        match report.sample {
            Some(sample) => {
                println!("  make install run    # try it against the current cluster, or deploy it there:");
                println!("  make docker-build docker-push deploy IMG=REGISTRY/NAME:TAG");
                println!("  kubectl apply -f {sample}");
            }
            None => println!("  helm-operator create api --helm-chart CHART"),
        }
        Ok(ExitCode::SUCCESS)
    }

    /// A chart's files, which may be hundreds, share one line.
    fn describe<'a>(&self, file: &'a Written) -> (&'static str, &'a str) {
        match file {
            Written::Edited(path) => ("edited", path),
            Written::Created(path) => match path.match_indices('/').nth(1) {
                Some((end, _)) if path.starts_with("helm-charts/") && !self.verbose => ("created", &path[..=end]),
                _ => ("created", path),
            },
        }
    }
}
