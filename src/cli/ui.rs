//! `helm-operator ui`: serves the fleet's pages on loopback, and opens them.

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use super::cluster_flags::ClusterFlags;
use super::project::{self, ProjectFlags};
use super::{Failure, Outcome, runtime};
use crate::cluster::credentials::Login;
use crate::cluster::{ApiResource, Cluster, Namespaces, WatchScope};
use crate::preview::{self, status::kinds};
use crate::ui::{self, Scope, Server};
use crate::watches::Watch;

#[derive(clap::Args)]
pub struct Args {
    /// Kinds as kubectl takes them [default: those in watches.yaml, or without that file all that have releases]
    #[arg(value_name = "KIND", value_delimiter = ',')]
    kinds: Vec<String>,
    /// Show only this namespace [default: all, or the context's if you may list only that]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Show all namespaces. This is the default
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Only print the address, and do not open a browser
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    project: ProjectFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub fn run(args: &Args) -> Outcome {
    runtime::block_on(|| serve(args))?
}

async fn serve(args: &Args) -> Outcome {
    let watches = args.project.watches(!args.kinds.is_empty() || !args.project.is_in_project())?;
    let Login { config, context } = args.cluster.log_in().await?;
    let local = preview::cluster::connect(config, ui::client_options()).await?;
    // As with kubectl, `-A` wins over `-n`.
    let namespace = args.namespace.as_deref().filter(|_| !args.all_namespaces);
    let namespaces = WatchScope::EachNamespace.covering(namespace.unwrap_or_default());
    let kinds = find_kinds(args, &watches, &local.cluster, &namespaces).await?;
    let port = args.port.unwrap_or(0);
    let server = Server::bind(port).await.map_err(|error| format!("cannot listen on 127.0.0.1:{port}: {error}"))?;

    let address = server.address();
    writeln!(std::io::stdout(), "{address}")?;
    let names: Vec<&str> = kinds.iter().map(|resource| resource.kind.as_str()).collect();
    eprintln!("Showing {} in {}, read-only. Ctrl-C stops it.", names.join(", "), local.cluster.api.address());
    if !args.no_open
        && let Err(error) = open::that_detached(&address)
    {
        eprintln!("Warning: cannot open a browser: {error}. Open the address above yourself.");
    }
    server.serve(Scope { local, context, kinds, namespaces, watches }).await?;
    Ok(ExitCode::SUCCESS)
}

async fn find_kinds(
    args: &Args,
    watches: &[Watch],
    cluster: &Cluster,
    namespaces: &Namespaces,
) -> Result<Vec<Arc<ApiResource>>, Failure> {
    let words: Vec<&str> = args.kinds.iter().map(String::as_str).collect();
    let (found, if_none) = if words.is_empty() && !args.project.is_in_project() {
        let advice = "there is no watches.yaml here, and no resource that you may list has a release. Name a kind, as \
                      in `helm-operator ui nginx`, or run this in the operator's project";
        (kinds::with_releases(cluster, namespaces).await, advice)
    } else {
        (project::kinds(&words, watches, cluster)?, "the cluster serves no kind of watches.yaml")
    };
    if found.is_empty() { Err(if_none.into()) } else { Ok(found) }
}
