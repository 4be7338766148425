//! `helm-operator status`: finds resources and their releases.

mod print;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use kube::core::SelectorExt;

use super::{Outcome, runtime};
use crate::cluster::{ApiResource, Cluster, Query};
use crate::preview;
use crate::preview::status::{self, Row};
use crate::resource::Snapshot;
use crate::watches::{self, Watch};

type Failure = Box<dyn std::error::Error + Send + Sync>;

#[derive(clap::Args)]
pub struct Args {
    /// A kind, as kubectl takes it [default: every kind in watches.yaml]
    kind: Option<String>,
    /// The resource to show in full
    name: Option<String>,
    /// Look only in this namespace [default: all that you may list]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Accepted for the sake of habit: this is the default
    #[arg(short = 'A', long, conflicts_with = "namespace", hide = true)]
    all_namespaces: bool,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,
    /// It is needed only where no kind is given [default: ./watches.yaml]
    #[arg(long, value_name = "FILE")]
    watches_file: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Text,
    Json,
}

pub fn run(args: Args) -> Outcome {
    let text = runtime::block_on(|| describe(&args))??;
    anstream::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

async fn describe(args: &Args) -> Result<String, Failure> {
    let watches = match watches::load(args.watches_file.as_deref().unwrap_or("./watches.yaml".as_ref())) {
        Ok(loaded) => loaded.watches,
        Err(_) if args.kind.is_some() && args.watches_file.is_none() => Vec::new(),
        Err(problems) => return Err(format!("{problems}\nName a kind, or run this in the operator's project.").into()),
    };
    let local = preview::cluster::connect().await?;
    let cluster = &local.cluster;
    let mut found = Vec::new();
    for resource in kinds(args, &watches, cluster)? {
        found.extend(list(args, cluster, &resource).await?.into_iter().map(|snapshot| (resource.clone(), snapshot)));
    }
    let Some(name) = &args.name else {
        let rows: Vec<Row> = found.iter().map(|(resource, snapshot)| Row::of(resource, snapshot)).collect();
        return Ok(match args.output {
            Output::Text => print::table(&rows),
            Output::Json => serde_json::to_string_pretty(&rows)? + "\n",
        });
    };
    if found.len() > 1
        && found.iter().any(|(_, snapshot)| snapshot.metadata.namespace == cluster.api.default_namespace())
    {
        found.retain(|(_, snapshot)| snapshot.metadata.namespace == cluster.api.default_namespace());
    }
    let kind = args.kind.as_deref().unwrap_or_default();
    let (resource, snapshot) = match found.as_slice() {
        [one] => one,
        [] => return Err(format!("there is no {kind} named {name}; `helm-operator status {kind}` lists them").into()),
        _ => return Err(format!("{} namespaces have a {kind} named {name}; pick one with -n", found.len()).into()),
    };
    let mut of_kind = watches.iter().filter(|watch| resource.is(&watch.group, &watch.kind));
    let watch = of_kind.find(|watch| watch.selector.matches(&snapshot.metadata.labels));
    let detail = status::detail(&local, resource, snapshot, watch).await;
    Ok(match args.output {
        Output::Text => print::detail(&detail),
        Output::Json => serde_json::to_string_pretty(&detail)? + "\n",
    })
}

fn kinds(args: &Args, watches: &[Watch], cluster: &Cluster) -> Result<Vec<Arc<ApiResource>>, Failure> {
    let catalog = cluster.discovery.catalog();
    let mut watched: Vec<Arc<ApiResource>> = Vec::new();
    for watch in watches {
        match catalog.find_any(&watch.api_version(), &watch.kind) {
            Some(resource) if !watched.iter().any(|known| known.is(&watch.group, &watch.kind)) => {
                watched.push(resource)
            }
            None if args.kind.is_none() => {
                eprintln!("Warning: the cluster does not serve {}; run `make install`", watch.kind)
            }
            _ => {}
        }
    }
    let Some(word) = &args.kind else { return Ok(watched) };
    let own = watched
        .into_iter()
        .find(|resource| [&resource.kind, &resource.plural].iter().any(|name| name.eq_ignore_ascii_case(word)));
    Ok(vec![own.or_else(|| catalog.named(word)).ok_or_else(|| format!("the cluster serves no kind {word}"))?])
}

async fn list(args: &Args, cluster: &Cluster, resource: &Arc<ApiResource>) -> Result<Vec<Snapshot>, Failure> {
    let within = async |namespace: &str| {
        let query = Query::all(resource.clone(), crate::cluster::WatchScope::EachNamespace.covering(namespace));
        let is_wanted = |snapshot: &Snapshot| args.name.as_ref().is_none_or(|name| *name == snapshot.metadata.name);
        let mut found = Vec::new();
        cluster
            .api
            .list(&query, &mut |body| found.extend(Snapshot::parse(body).ok().filter(is_wanted)))
            .await
            .map(|_| found)
    };
    Ok(match within(args.namespace.as_deref().unwrap_or_default()).await {
        Err(error) if error.is(403) && args.namespace.is_none() => within(cluster.api.default_namespace()).await?,
        other => other?,
    })
}
