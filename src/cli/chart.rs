//! `helm-operator chart`: writes the operator as a Helm chart.

use super::{Outcome, publishing, runtime};
use crate::scaffold::operator_chart::{self, Options};

#[derive(clap::Args)]
pub struct Args {
    /// The version of the operator and of its chart
    #[arg(long)]
    version: String,
    /// The operator's image [default: the one in the manifests]
    #[arg(long)]
    image: Option<String>,
}

pub fn run(args: &Args) -> Outcome {
    let objects = publishing::read_manifests("config/default")?;
    let root = std::env::current_dir()?;
    let options = Options { version: &args.version, image: args.image.as_deref() };
    let report = runtime::with_stack(|| operator_chart::write(&root, objects, &options))?;
    Ok(publishing::print_summary(&report, operator_chart::FOLDER))
}
