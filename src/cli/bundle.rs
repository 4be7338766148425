//! `helm-operator bundle`: writes an OLM bundle.

use super::{Outcome, publishing};
use crate::scaffold::bundle::{self, Release};

#[derive(clap::Args)]
pub struct Args {
    /// The operator's version
    #[arg(long)]
    version: String,
    /// The operator's image [default: that of the manifests]
    #[arg(long)]
    image: Option<String>,
    /// The earlier version that OLM upgrades to this one
    #[arg(long, value_name = "VERSION")]
    replaces: Option<String>,
    /// The channels to publish in, with commas between them
    #[arg(long, default_value = "alpha")]
    channels: String,
    /// The channel that a subscription gets if it names none
    #[arg(long, value_name = "CHANNEL")]
    default_channel: Option<String>,
}

pub fn run(args: &Args) -> Outcome {
    let objects = publishing::read_manifests("config/manifests")?;
    let release = Release {
        version: &args.version,
        image: args.image.as_deref(),
        replaces: args.replaces.as_deref(),
        channels: &args.channels,
        default_channel: args.default_channel.as_deref(),
    };
    let report = bundle::write(&std::env::current_dir()?, objects, &release)?;
    Ok(publishing::print_summary(&report, "bundle/ and bundle.Dockerfile"))
}
