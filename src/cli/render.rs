//! `render`, and the flags that it shares with `diff`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anstream::{eprintln, print};
use anstyle::Style;
use helm_chart::{Capabilities, Rendered, Values};

use super::template::kube_version;
use super::{Failure, Outcome, runtime};
use crate::charts::WantedChart;
use crate::preview::{self, Charts, Input, Proposal};
use crate::watches::{self, Watch, WhatIf};

#[derive(clap::Args)]
#[command(mut_arg("files", |files| files.required(true)))]
pub struct Args {
    #[command(flatten)]
    resources: Resources,
    /// Print each value instead, with the layer that it came from
    #[arg(long)]
    values: bool,
    /// The version in .Capabilities.KubeVersion
    #[arg(long, value_name = "VERSION", value_parser = kube_version)]
    kube_version: Option<String>,
    /// APIs to add to .Capabilities.APIVersions
    #[arg(short, long, value_name = "API", value_delimiter = ',')]
    api_versions: Vec<String>,
}

#[derive(clap::Args)]
pub struct Resources {
    /// A file or folder of custom resources, or - for standard input. Secrets and ConfigMaps there serve values-from
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The namespace of resources that name none
    #[arg(short, long)]
    pub namespace: Option<String>,
    #[arg(long, value_name = "FILE", default_value = "watches.yaml")]
    watches_file: PathBuf,
}

impl Resources {
    /// Needs a render's stack.
    pub fn watches(&self, what_if: &WhatIf) -> Result<Vec<Arc<Watch>>, Failure> {
        let loaded = watches::load_with(&self.watches_file, what_if)?;
        for warning in &loaded.warnings {
            eprintln!("Warning: {warning}");
        }
        Ok(loaded.watches.into_iter().map(Arc::new).collect())
    }

    /// Everything in the files, and the resources among it that the operator would act on.
    pub fn load(
        &self,
        watches: &[Arc<Watch>],
        default_namespace: &str,
    ) -> Result<(Vec<Input>, Vec<Proposal>), Failure> {
        let mut inputs = Vec::new();
        for file in &self.files {
            inputs.extend(preview::read(file)?);
        }
        let mut proposals = Proposal::all(&inputs, watches, self.namespace.as_deref().unwrap_or(default_namespace))?;
        for proposal in &proposals {
            for warning in &proposal.settings.warnings {
                eprintln!("Warning: {}: {warning}", proposal.title);
            }
            if !proposal.is_selected {
                eprintln!(
                    "Warning: {}: the operator would ignore it, as the watch's selector does not match",
                    proposal.title
                );
            }
        }
        proposals.retain(|proposal| proposal.is_selected);
        Ok((inputs, proposals))
    }
}

pub fn run(args: &Args) -> Outcome {
    runtime::block_on(|| render(args))?
}

async fn render(args: &Args) -> Outcome {
    let watches = args.resources.watches(&WhatIf::default())?;
    let (inputs, proposals) = args.resources.load(&watches, "default")?;
    let charts = Charts::new(&watches);
    // A failure prints nothing, so that a pipe into kubectl gets all or none.
    let mut output = String::new();
    for proposal in &proposals {
        let values_from = proposal.values_from(&inputs, &mut Default::default())?;
        let chart = proposal.chart(&charts).await?;
        output += &if args.values {
            values(proposal, &chart, &values_from)?
        } else {
            let helm = proposal.watch.helm_version;
            let capabilities = Capabilities::offline(helm, args.kube_version.as_deref(), &args.api_versions)?;
            manifests(&proposal.render(&chart, &values_from, &capabilities)?.0)
        };
    }
    print!("{output}");
    Ok(ExitCode::SUCCESS)
}

fn manifests(rendered: &Rendered) -> String {
    let document = |path: &str, text: &str| format!("---\n# Source: {path}\n{text}\n");
    let crds = rendered.crds.iter().map(|crd| document(&crd.path, &crd.text));
    let hooks = rendered.hooks.iter().map(|hook| document(&hook.path, &hook.manifest));
    crds.chain([rendered.manifest.clone()]).chain(hooks).collect()
}

fn values(proposal: &Proposal, chart: &WantedChart, values_from: &Values) -> Result<String, preview::Error> {
    /// Longer lines push their comment out, rather than every other line's.
    const COLUMN: usize = 48;
    let line = |line: preview::Line| match line.layer {
        Some(layer) => {
            let style = if layer == "chart" { Style::new().dimmed() } else { Style::new().bold() };
            format!("{:COLUMN$} {style}# {layer}{style:#}\n", line.text)
        }
        None => line.text + "\n",
    };
    let lines: String = preview::origins(proposal, chart, values_from)?.into_iter().map(line).collect();
    Ok(format!("---\n# {}\n{lines}", proposal.title))
}
