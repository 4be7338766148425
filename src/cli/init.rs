//! `helm-operator init`: starts a project.

use super::{Outcome, create, runtime};
use crate::scaffold;

#[derive(clap::Args)]
#[group(id = "project")]
pub struct Args {
    /// What the project's API groups end in
    #[arg(long, default_value = "my.domain")]
    domain: String,
    /// The project's name [default: the folder's]
    #[arg(long, value_name = "NAME")]
    project_name: Option<String>,
    #[arg(long, hide = true, value_parser = ["3"])]
    project_version: Option<String>,
    #[command(flatten)]
    api: create::Args,
}

pub fn run(args: Args) -> Outcome {
    let root = std::env::current_dir()?;
    let name =
        args.project_name.unwrap_or_else(|| root.file_name().unwrap_or_default().to_string_lossy().to_lowercase());
    let api = args.api.new_api();
    args.api.finish(runtime::block_on(|| scaffold::init(&root, &name, &args.domain, api.as_ref()))??)
}
