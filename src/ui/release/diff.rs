//! The page with the diff between two revisions of a release.

use std::sync::Arc;

use serde::Deserialize;
use tera::Context;

use super::feed::{Found, Subscription};
use crate::cluster::ObjectRef;
use crate::preview::status::changes::{self, Changes};
use crate::preview::status::{Release, Revision};
use crate::sync::offload;
use crate::ui::App;
use crate::ui::live::Page;

/// A browser gets slow beyond this, and a chart's CRDs alone can have ten times as many lines.
const MAX_LINES: usize = 5000;

/// The revisions that the address names. Each is text, so that an address with a typo still gives a page.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RevisionPair {
    from: String,
    to: String,
}

impl RevisionPair {
    /// The default is the latest revision, and the one before `to`.
    fn resolve(&self, history: &[Revision]) -> (u32, u32) {
        let mut newest_first = history.iter().rev().map(|entry| entry.revision).peekable();
        let to = self.to.parse().ok().or(newest_first.peek().copied()).unwrap_or(1);
        let from = self.from.parse().ok().or_else(|| newest_first.find(|revision| *revision < to)).unwrap_or(to);
        (from, to)
    }
}

pub struct DiffPage {
    subscription: Subscription,
    pair: RevisionPair,
    /// The last diff, with its revisions. A revision's manifest never changes, so it is worked out only once.
    known: Option<((u32, u32), Context)>,
}

impl DiffPage {
    pub fn new(app: &Arc<App>, resource: ObjectRef, pair: RevisionPair) -> Self {
        Self { subscription: app.feeds.subscribe(app, resource), pair, known: None }
    }

    async fn diff(&mut self, release: Arc<Release>, pair: (u32, u32)) -> Result<Context, changes::Error> {
        if let Some((_, diff)) = self.known.as_ref().filter(|(known, _)| *known == pair) {
            return Ok(diff.clone());
        }
        let diff = offload(move || changes::between(&release, pair.0, pair.1).map(variables)).await?;
        self.known = Some((pair, diff.clone()));
        Ok(diff)
    }
}

impl Page for DiffPage {
    const TEMPLATE: &str = "diff.html";

    fn is_loading(&self) -> bool {
        self.subscription.is_loading()
    }

    async fn context(&mut self) -> Context {
        let (mut context, found) = self.subscription.latest();
        let Found::Present { release, .. } = found else {
            // A resource of the same name would have other revisions under the same numbers.
            self.known = None;
            return context;
        };
        let (from, to) = self.pair.resolve(&release.detail.history);
        context.insert("from", &from);
        context.insert("to", &to);
        context.insert("history", &release.detail.history);
        match self.diff(release, (from, to)).await {
            Ok(diff) => context.extend(diff),
            Err(error) => context.insert("refusal", &error.to_string()),
        }
        context
    }

    async fn changed(&mut self) {
        self.subscription.changed().await;
    }
}

fn variables(Changes { mut objects, hides_values }: Changes) -> Context {
    let mut room = MAX_LINES;
    let mut left_out = 0;
    for hunk in objects.iter_mut().flat_map(|object| &mut object.hunks) {
        left_out += hunk.len().saturating_sub(room);
        hunk.truncate(room);
        room -= hunk.len();
    }
    let mut context = Context::new();
    context.insert("objects", &objects);
    context.insert("hides_values", &hides_values);
    context.insert("left_out", &left_out);
    context
}
