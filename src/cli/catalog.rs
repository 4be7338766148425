//! `helm-operator catalog`: adds the bundle to a file-based OLM catalog.

use super::{Outcome, publishing};
use crate::scaffold::catalog;

#[derive(clap::Args)]
pub struct Args {
    /// The image that bundle/ is pushed as
    #[arg(long, value_name = "IMAGE")]
    bundle_image: String,
    /// Fail unless bundle/ holds this version
    #[arg(long)]
    version: Option<String>,
}

pub fn run(args: &Args) -> Outcome {
    let report = catalog::add_bundle(&std::env::current_dir()?, &args.bundle_image, args.version.as_deref())?;
    let written = if report.written.is_empty() { "nothing: catalog/ has this bundle already" } else { "catalog/" };
    Ok(publishing::print_summary(&report, written))
}
