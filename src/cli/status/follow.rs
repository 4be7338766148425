//! `status --watch`. As with `kubectl get --watch`, the text has one header, and the JSON is a stream of objects.

use std::sync::Arc;

use serde::Serialize;
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::print::{self, Table};
use super::{Found, Output, write_text};
use crate::cli::Failure;
use crate::cluster::watcher::WatchState;
use crate::cluster::{Api, ApiContext, ObjectRef, Query, WatchScope};
use crate::preview::mirror::{Change, Mirror};
use crate::preview::status::{Reader, Row, kinds};
use crate::resource::Snapshot;
use crate::watches::Watch;

/// Prints a row for each resource, and another whenever that row would differ.
pub async fn rows(api: &Api, queries: Vec<Query>, output: Output) -> Result<(), Failure> {
    let has_selector = queries.iter().any(|query| !query.selector.is_empty());
    let (mut changes, first) = Changes::start(api, queries).await?;
    let mut table = Table::default();
    match output {
        Output::Text => write_text(&table.lines(&first))?,
        Output::Json => first.iter().try_for_each(|row| output.write(row, String::new))?,
    }
    while let Some(mut changed) = changes.next().await {
        if changed.deleted && has_selector {
            // The API server sends the same event for both.
            changed.row.message += ", or no longer matches the selector";
        }
        output.write(&changed, || table.lines(std::slice::from_ref(&changed.row)))?;
    }
    Ok(())
}

/// Prints one release in full, and again whenever its row would differ.
pub async fn detail(
    api: &Api,
    mut reader: Reader,
    found: Found,
    watches: &[Watch],
    output: Output,
) -> Result<(), Failure> {
    let (resource, Snapshot { metadata, .. }) = found;
    let reference = ObjectRef::new(resource.clone(), &metadata.namespace, &metadata.name);
    let query = Query::all(resource.clone(), WatchScope::EachNamespace.covering(&metadata.namespace));
    let (mut changes, _) = Changes::start(api, vec![query]).await?;
    loop {
        match api.get(&reference).await.context("read", &reference) {
            Ok(Some(body)) => {
                let snapshot = Snapshot::parse(&body)?;
                output.write_detail(
                    &reader.read(&snapshot, kinds::watch_for(watches, &resource, &snapshot)).await.detail,
                )?;
            }
            // The deletion is about to come through the watch.
            Ok(None) => {}
            Err(error) => eprintln!("Warning: {error}"),
        }
        loop {
            match changes.next().await {
                None => return Ok(()),
                Some(changed) if changed.row.name != metadata.name => {}
                Some(changed) if changed.deleted => output.write(&changed, || print::deleted(&changed.row))?,
                Some(_) => break,
            }
        }
        if matches!(output, Output::Text) {
            write_text("\n")?;
        }
    }
}

#[derive(Serialize)]
struct Changed {
    #[serde(flatten)]
    row: Row,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    deleted: bool,
}

struct Changes {
    receiver: UnboundedReceiver<Change<Row>>,
    _mirrors: Vec<Mirror<Row>>,
}

impl Changes {
    /// Also returns the rows of the first lists, and fails if one of those does.
    async fn start(api: &Api, queries: Vec<Query>) -> Result<(Self, Vec<Row>), Failure> {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let mut mirrors = Vec::new();
        let mut first = Vec::new();
        for query in queries {
            let sender = sender.clone();
            // The receiver goes only when the command ends.
            let mirror = Row::mirror(api, query, move |change| drop(sender.send(change)));
            while mirror.with(|contents| matches!(contents.state, WatchState::Starting)) {
                first.extend(receiver.recv().await);
            }
            if let WatchState::Broken(error) | WatchState::Rejected(error) = mirror.with(|it| it.state.clone()) {
                return Err(error.into());
            }
            mirrors.push(mirror);
        }
        first.extend(std::iter::from_fn(|| receiver.try_recv().ok()));
        let rows = first.into_iter().filter_map(Changed::of).map(|changed| changed.row).collect();
        Ok((Self { receiver, _mirrors: mirrors }, rows))
    }

    /// `None` if no kind is watched.
    async fn next(&mut self) -> Option<Changed> {
        loop {
            match self.receiver.recv().await? {
                Change::State(WatchState::Broken(error) | WatchState::Rejected(error)) => {
                    eprintln!("Warning: {error}; trying again")
                }
                Change::State(_) => eprintln!("Watching again"),
                change => return Changed::of(change),
            }
        }
    }
}

impl Changed {
    fn of(change: Change<Row>) -> Option<Self> {
        match change {
            Change::Put(row) => Some(Self { row: Arc::unwrap_or_clone(row), deleted: false }),
            Change::Deleted(row) => {
                let row = Row { ready: false, message: "the resource is deleted".into(), ..Arc::unwrap_or_clone(row) };
                Some(Self { row, deleted: true })
            }
            Change::State(_) => None,
        }
    }
}
