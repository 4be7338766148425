//! `create api`, and what it shares with `init`.

use std::process::ExitCode;

use anstream::println;
use anstyle::{AnsiColor, Style};
use clap::builder::PossibleValuesParser;
use helm_chart::HelmVersion;

use super::{Outcome, runtime};
use crate::repository::Reference;
use crate::scaffold::{self, NewApi, Report, Written};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a kind of custom resource, with its chart, CRD, sample and RBAC rules
    #[command(after_help = super::examples::CREATE_API)]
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
    /// Have the operator fetch the chart from its repository, instead of copying it into the project
    #[arg(long, requires = "helm_chart")]
    remote: bool,
    /// The version of Helm to render as [default: 3, or 4 if the chart needs it]
    #[arg(long, value_name = "3|4")]
    helm_version: Option<HelmVersion>,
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
            source: given(&self.helm_chart).map(|chart| Reference {
                chart,
                repository: given(&self.helm_chart_repo),
                version: given(&self.helm_chart_version),
            }),
            is_remote: self.remote,
            helm_version: self.helm_version,
        })
    }

    pub fn finish(&self, report: Report) -> Outcome {
        let bold = Style::new().bold();
        print_report(&report, self.verbose);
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
}

pub fn print_report(report: &Report, verbose: bool) {
    let green = AnsiColor::Green.on_default();
    let yellow = AnsiColor::Yellow.on_default();
    let mut lines: Vec<(&str, &str)> = Vec::new();
    for (verb, path) in report.written.iter().map(|file| describe(file, verbose)) {
        match lines.iter_mut().find(|(_, known)| *known == path) {
            Some((known, _)) if *known != verb => *known = "edited",
            Some(_) => {}
            None => lines.push((verb, path)),
        }
    }
    for (verb, path) in lines {
        println!("{green}{verb:>7}{green:#} {path}");
    }
    for note in &report.notes {
        println!("\n{yellow}Note:{yellow:#} {note}");
    }
}

/// A chart's files, which may be hundreds, share one line.
fn describe(file: &Written, verbose: bool) -> (&'static str, &str) {
    let (verb, path) = match file {
        Written::Created(path) => ("created", path),
        Written::Edited(path) => ("edited", path),
        Written::Removed(path) => ("removed", path),
    };
    match path.match_indices('/').nth(1) {
        Some((end, _)) if path.starts_with("helm-charts/") && !verbose => {
            (if verb == "removed" { "edited" } else { verb }, &path[..=end])
        }
        _ => (verb, path),
    }
}
