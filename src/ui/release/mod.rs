//! The page of one release.

mod diff;
mod feed;

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use tera::Context;

pub use diff::{DiffPage, RevisionPair};
pub use feed::Feeds;

use self::feed::{Found, Subscription};
use super::App;
use super::live::Page;
use crate::cluster::ObjectRef;
use crate::preview::status::events::Events;
use crate::preview::status::{Detail, ObjectRow, Release, Standing, WayOut};

pub struct ReleasePage {
    app: Arc<App>,
    resource: ObjectRef,
    subscription: Subscription,
}

impl ReleasePage {
    pub fn new(app: &Arc<App>, resource: ObjectRef) -> Self {
        Self { app: app.clone(), subscription: app.feeds.subscribe(app, resource.clone()), resource }
    }
}

impl Page for ReleasePage {
    const TEMPLATE: &str = "release.html";

    fn is_loading(&self) -> bool {
        self.subscription.is_loading()
    }

    async fn context(&mut self) -> Context {
        let (mut context, found) = self.subscription.latest();
        match found {
            Found::Present { release, events } => add_release(&mut context, &release, &events),
            // A remote cluster that does not answer holds up the first read, and must not hold up the cause too.
            Found::NotRead => {
                if let Some(row) = self.app.fleet.row(&self.resource) {
                    context.insert("detail", &row);
                    context.insert("standing", &Standing::of(&row));
                    context.insert("way_out", &WayOut::before_reading_pods(&row.reason));
                }
            }
            Found::Absent | Found::Deleted => {}
        }
        context
    }

    async fn changed(&mut self) {
        self.subscription.changed().await;
    }
}

fn add_release(context: &mut Context, Release { detail, masks, .. }: &Release, events: &Events) {
    context.insert("detail", detail);
    context.insert("standing", &Standing::of(&detail.row));
    context.insert("way_out", &detail.way_out());
    context.insert("outputs", &outputs(detail));
    context.insert("tree", &tree(detail));
    context.insert("unreadable_children", &detail.all_objects().into_iter().find_map(|it| it.unreadable.as_ref()));
    context.insert("unreadable_secret", &masks.incomplete());
    context.insert("events", events);
}

fn outputs(detail: &Detail) -> Vec<(&str, String)> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    detail.outputs.iter().map(|(name, value)| (name.as_str(), text(value))).collect()
}

/// A line of the tree of objects.
#[derive(Serialize)]
struct Branch {
    /// For each level down to this line, whether more siblings follow, so that the level's line goes on.
    continues: Vec<bool>,
    /// `None` for the line that counts the children which are left out.
    object: Option<ObjectRow>,
    more: Option<usize>,
}

fn tree(detail: &Detail) -> Vec<Branch> {
    let mut branches = Vec::new();
    for object in detail.objects.iter().chain(&detail.hooks) {
        add_branch(&mut branches, object, &[]);
    }
    branches
}

fn add_branch(branches: &mut Vec<Branch>, object: &ObjectRow, continues: &[bool]) {
    let alone = ObjectRow { children: Vec::new(), ..object.clone() };
    branches.push(Branch { continues: continues.into(), object: Some(alone), more: None });
    for (index, child) in object.children.iter().enumerate() {
        let has_next = index + 1 < object.children.len() || object.more_children.is_some();
        add_branch(branches, child, &[continues, &[has_next]].concat());
    }
    if object.more_children.is_some() {
        branches.push(Branch { continues: [continues, &[false]].concat(), object: None, more: object.more_children });
    }
}
