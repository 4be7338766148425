//! `helm-operator bundle`: writes an OLM bundle.

use std::process::ExitCode;
use std::{fs, io};

use helm_chart::yaml;

use super::Outcome;
use crate::scaffold::bundle::{Release, bundle};

#[derive(clap::Args)]
pub struct Args {
    /// The operator's version
    #[arg(long)]
    version: String,
    /// The channels to publish in, with commas between them
    #[arg(long, default_value = "alpha")]
    channels: String,
    /// The channel that a subscription gets if it names none
    #[arg(long, value_name = "CHANNEL")]
    default_channel: Option<String>,
}

pub fn run(args: &Args) -> Outcome {
    let objects =
        yaml::documents(&io::read_to_string(io::stdin())?).map_err(|error| format!("standard input: {error}"))?;
    let release =
        Release { version: &args.version, channels: &args.channels, default_channel: args.default_channel.as_deref() };
    let files = bundle(objects, &release)?;
    // OLM installs whatever is in this folder, so the files of an earlier run are removed.
    if fs::exists("bundle/manifests")? {
        fs::remove_dir_all("bundle/manifests")?;
    }
    for (path, content) in files {
        let folder = path.rsplit_once('/').map_or(".", |(folder, _)| folder);
        fs::create_dir_all(folder)
            .and_then(|()| fs::write(&path, content))
            .map_err(|error| format!("{path}: {error}"))?;
    }
    anstream::println!("Wrote bundle/ and bundle.Dockerfile.");
    Ok(ExitCode::SUCCESS)
}
