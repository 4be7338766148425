//! `helm-operator status`: finds resources and their releases.

mod follow;
mod print;

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use serde::Serialize;

use super::cluster_flags::ClusterFlags;
use super::project::{self, ProjectFlags};
use super::{Failure, Outcome, runtime};
use crate::cluster::{Api, ApiError, ApiResource, Query, WatchScope};
use crate::preview::DryRuns;
use crate::preview::status::{Detail, Reader, Row, kinds};
use crate::resource::Snapshot;

/// How many namespaces a message names.
const MAX_NAMED: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// A kind as kubectl takes it, or KIND/NAME [default: every kind in watches.yaml]
    kind: Option<String>,
    /// The resource to show in full
    name: Option<String>,
    /// Look only in this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// Look in all namespaces, or in the context's if you may list only that. This is the default
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// List only the resources with these labels, as in tier=frontend,env!=test
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,
    /// Keep running, and print each resource again when it changes
    #[arg(short, long)]
    watch: bool,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,
    #[command(flatten)]
    project: ProjectFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Text,
    Json,
}

type Found = (Arc<ApiResource>, Snapshot);

pub fn run(args: Args) -> Outcome {
    match runtime::block_on(|| show(&args))? {
        // The reader has seen enough, as `head` and `grep -m1` do.
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) => {}
        other => other?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn show(args: &Args) -> Result<(), Failure> {
    let (kind, name) = args.kind_and_name()?;
    let watches = args.project.watches(kind.is_some())?;
    let local = args.cluster.connect().await?;
    let api = &local.cluster.api;
    let resources = project::kinds(kind.as_slice(), &watches, &local.cluster)?;
    let queries: Vec<Query> = resources.into_iter().map(|resource| args.query(resource)).collect();
    let Some(name) = name else {
        if args.watch {
            return follow::rows(api, queries, args.output).await;
        }
        let rows: Vec<Row> = list(api, queries, None).await?.iter().map(|(kind, found)| Row::of(kind, found)).collect();
        return args.output.write(&rows, || print::table(&rows));
    };
    let found = list(api, queries, Some(name)).await?;
    let kind = kind.unwrap_or_default();
    if found.is_empty() {
        let place = args.namespace().map(|namespace| format!(" in the namespace {namespace}")).unwrap_or_default();
        return Err(format!("there is no {kind} named {name}{place}; `helm-operator status {kind}` lists them").into());
    }
    let (resource, snapshot) = pick(found, kind, name, api.default_namespace())?;
    let mut reader = Reader::new(&local, &resource, DryRuns::Send);
    if args.watch {
        return follow::detail(api, reader, (resource, snapshot), &watches, args.output).await;
    }
    args.output.write_detail(&reader.read(&snapshot, kinds::watch_for(&watches, &resource, &snapshot)).await.detail)
}

impl Args {
    fn kind_and_name(&self) -> Result<(Option<&str>, Option<&str>), &'static str> {
        let (kind, name) = match (self.kind.as_deref().and_then(|word| word.split_once('/')), self.name.as_deref()) {
            (None, name) => (self.kind.as_deref(), name),
            (Some(("", _) | (_, "")), None) => return Err("KIND/NAME needs both a kind and a name"),
            (Some((kind, name)), None) => (Some(kind), Some(name)),
            (Some(_), Some(_)) => return Err("name one resource, as KIND/NAME or as KIND NAME"),
        };
        if name.is_some() && self.selector.is_some() {
            return Err("give a name or --selector, but not both");
        }
        Ok((kind, name))
    }

    /// As with kubectl, `-A` wins over `-n`.
    fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|_| !self.all_namespaces)
    }

    fn query(&self, resource: Arc<ApiResource>) -> Query {
        let namespaces = WatchScope::EachNamespace.covering(self.namespace().unwrap_or_default());
        Query { selector: self.selector.clone().unwrap_or_default(), ..Query::all(resource, namespaces) }
    }
}

impl Output {
    fn write(self, value: &impl Serialize, as_text: impl FnOnce() -> String) -> Result<(), Failure> {
        match self {
            Self::Text => write_text(&as_text()),
            Self::Json => write_text(&(serde_json::to_string_pretty(value)? + "\n")),
        }
    }

    fn write_detail(self, detail: &Detail) -> Result<(), Failure> {
        self.write(detail, || print::detail(detail))
    }
}

fn write_text(text: &str) -> Result<(), Failure> {
    Ok(anstream::stdout().write_all(text.as_bytes())?)
}

/// If the user may not list all namespaces, this lists the one of the kubeconfig's context instead.
async fn list(api: &Api, queries: Vec<Query>, name: Option<&str>) -> Result<Vec<Found>, ApiError> {
    let mut found = Vec::new();
    for query in queries {
        let mut add = |body: &[u8]| {
            let snapshot = Snapshot::parse(body).ok().filter(|it| name.is_none_or(|name| name == it.metadata.name));
            found.extend(snapshot.map(|snapshot| (query.resource.clone(), snapshot)));
        };
        match api.list(&query, &mut add).await {
            Err(error) if error.is(403) && query.namespaces.name().is_none() => {
                let (kind, namespace) = (&query.resource.kind, api.default_namespace());
                let namespaces = WatchScope::EachNamespace.covering(namespace);
                let listed = api.list(&Query { namespaces, ..query.clone() }, &mut add).await?;
                if name.is_none() {
                    eprintln!("Warning: you may not list {kind} in all namespaces, so this shows only {namespace}");
                }
                listed
            }
            other => other?,
        };
    }
    Ok(found)
}

/// Among resources of the same name, the one in the context's namespace wins.
fn pick(mut found: Vec<Found>, kind: &str, name: &str, context_namespace: &str) -> Result<Found, String> {
    match (found.iter().position(|(_, snapshot)| snapshot.metadata.namespace == context_namespace), found.len()) {
        (Some(index), _) => Ok(found.swap_remove(index)),
        (None, 1) => Ok(found.swap_remove(0)),
        (None, count) => {
            let namespaces = found.iter().take(MAX_NAMED).map(|(_, snapshot)| snapshot.metadata.namespace.as_str());
            let named = namespaces.chain((count > MAX_NAMED).then_some("...")).collect::<Vec<_>>().join(", ");
            Err(format!("{count} namespaces have a {kind} named {name}; pick one with -n: {named}"))
        }
    }
}
