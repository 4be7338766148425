//! `render`, and the flags that it shares with `diff`.

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anstream::{eprintln, print};
use anstyle::Style;
use helm_chart::{Capabilities, KubeVersion, Rendered, Values};

use super::{Outcome, runtime};
use crate::preview::{self, Input, Proposal};
use crate::watches::{self, Watch};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    resources: Resources,
    /// Print each value instead, with the layer that it came from
    #[arg(long)]
    values: bool,
    /// The version in .Capabilities.KubeVersion
    #[arg(long, value_name = "VERSION", value_parser = KubeVersion::parse)]
    kube_version: Option<KubeVersion>,
    /// APIs to add to .Capabilities.APIVersions
    #[arg(short, long, value_name = "API", value_delimiter = ',')]
    api_versions: Vec<String>,
}

#[derive(clap::Args)]
pub struct Resources {
    /// A file or folder of custom resources, or - for standard input. Secrets and ConfigMaps there serve values-from
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The namespace of resources that name none
    #[arg(short, long)]
    namespace: Option<String>,
    #[arg(long, value_name = "FILE", default_value = "watches.yaml")]
    watches_file: PathBuf,
}

impl Resources {
    /// Everything in the files, and the resources among it that the operator would act on. Needs a render's stack.
    pub fn load(&self, default_namespace: &str) -> Result<(Vec<Input>, Vec<Proposal>), Box<dyn Error + Send + Sync>> {
        let loaded = watches::load(&self.watches_file)?;
        for warning in &loaded.warnings {
            eprintln!("Warning: {warning}");
        }
        let watches: Vec<Arc<Watch>> = loaded.watches.into_iter().map(Arc::new).collect();
        let mut inputs = Vec::new();
        for file in &self.files {
            inputs.extend(preview::read(file)?);
        }
        let mut proposals = Proposal::all(&inputs, &watches, self.namespace.as_deref().unwrap_or(default_namespace))?;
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
    runtime::with_stack(|| {
        let defaults = Capabilities::default();
        let kube_version = args.kube_version.as_ref().unwrap_or(defaults.kube_version()).clone();
        let capabilities = Capabilities::new(kube_version, [defaults.api_versions(), &args.api_versions].concat());
        let (inputs, proposals) = args.resources.load("default")?;
        // A failure prints nothing, so that a pipe into kubectl gets all or none.
        let mut output = String::new();
        for proposal in &proposals {
            let values_from = proposal.values_from(&inputs, &mut Default::default())?;
            output += &if args.values {
                values(proposal, &values_from)
            } else {
                manifests(&proposal.render(&values_from, &capabilities)?)
            };
        }
        print!("{output}");
        Ok(ExitCode::SUCCESS)
    })
}

fn manifests(rendered: &Rendered) -> String {
    let document = |path: &str, text: &str| format!("---\n# Source: {path}\n{text}\n");
    let crds = rendered.crds.iter().map(|crd| document(&crd.path, &crd.text));
    let hooks = rendered.hooks.iter().map(|hook| document(&hook.path, &hook.manifest));
    crds.chain([rendered.manifest.clone()]).chain(hooks).collect()
}

fn values(proposal: &Proposal, values_from: &Values) -> String {
    /// Longer lines push their comment out, rather than every other line's.
    const COLUMN: usize = 48;
    let line = |line: preview::Line| match line.layer {
        Some(layer) => {
            let style = if layer == "chart" { Style::new().dimmed() } else { Style::new().bold() };
            format!("{:COLUMN$} {style}# {layer}{style:#}\n", line.text)
        }
        None => line.text + "\n",
    };
    format!(
        "---\n# {}\n{}",
        proposal.title,
        preview::origins(proposal, values_from).into_iter().map(line).collect::<String>()
    )
}
