//! Merging lists: item by item where items have an identity, and whole where they don't.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{as_stored, merge_values};
use crate::cluster::schema::{Identity, Schema, Shape};
use crate::json;

pub fn merge(old: &[&Value], new: &[Value], live: &[Value], schema: &Schema) -> Vec<Value> {
    let item = schema.item();
    let identity = match &schema.shape {
        Shape::List { identity, .. } => identity,
        _ => &Identity::None,
    };
    let old: Vec<&[Value]> = old.iter().map(|old| json::items(old)).collect();
    let is_unchanged = old.iter().all(|old| *old == new);
    if is_unchanged && in_helms_order(new, identity).is_some_and(|moved| only_adds_fields(&moved, live, item)) {
        return live.to_vec();
    }
    by_identity(&old, new, live, item, identity).unwrap_or_else(|| whole(&old, new, live, item))
}

/// The order in which a patch by Helm leaves a list that repeats a merge key, such as an env var's name or a port's
/// number: each repeat moves up to the first. To move it back would restart the Pods of a release that was just adopted.
/// `None` if no key is repeated.
fn in_helms_order(items: &[Value], identity: &Identity) -> Option<Vec<Value>> {
    let Identity::Keys(fields) = identity else { return None };
    let (merge_key, _) = fields.first()?;
    let mut first_places = HashMap::new();
    let mut placed = Vec::new();
    for (index, item) in items.iter().enumerate() {
        placed.push((*first_places.entry(item.get(merge_key)?).or_insert(index), item));
    }
    if first_places.len() == items.len() {
        return None;
    }
    placed.sort_by_key(|(place, _)| *place);
    Some(placed.into_iter().map(|(_, item)| item.clone()).collect())
}

fn only_adds_fields(ours: &[Value], live: &[Value], item: &Schema) -> bool {
    let covers = |(ours, live): (&Value, &Value)| merge_values(&[ours], ours, live, item) == *live;
    ours.len() == live.len() && ours.iter().zip(live).all(covers)
}

/// The live list stays if the manifest's is unchanged and the live one only adds fields to it, as defaults do.
fn whole(old: &[&[Value]], new: &[Value], live: &[Value], item: &Schema) -> Vec<Value> {
    if old.iter().all(|old| *old == new) && only_adds_fields(new, live, item) {
        live.to_vec()
    } else {
        new.iter().map(|new| as_stored(new, item)).collect()
    }
}

/// `None` if an item has no identity, or if some list has two items of one, such as two env vars of one name.
fn by_identity(
    old: &[&[Value]],
    new: &[Value],
    live: &[Value],
    item: &Schema,
    identity: &Identity,
) -> Option<Vec<Value>> {
    let (new_keys, live_keys) = (keys(new, identity)?, keys(live, identity)?);
    let mut earlier: HashMap<String, Vec<&Value>> = HashMap::new();
    for old in old {
        for (key, value) in keys(old, identity)?.into_iter().zip(*old) {
            earlier.entry(key).or_default().push(value);
        }
    }
    let current: HashMap<&String, &Value> = live_keys.iter().zip(live).collect();
    let ours: HashSet<&String> = new_keys.iter().collect();
    let restored: Vec<&Value> =
        new_keys.iter().zip(new).filter(|(key, _)| !current.contains_key(key)).map(|(_, new)| new).collect();

    // Ours come in the manifest's order, which matters for env vars. Others' stay behind the item that they followed.
    let (mut followers, mut leader) = (HashMap::<Option<&String>, Vec<Value>>::new(), None);
    for (key, value) in live_keys.iter().zip(live) {
        if ours.contains(key) {
            leader = Some(key);
        } else if !earlier.contains_key(key) && !is_renumbered_port(value, &restored, identity) {
            followers.entry(leader).or_default().push(value.clone());
        }
    }
    let mut merged = followers.remove(&None).unwrap_or_default();
    for (key, new) in new_keys.iter().zip(new) {
        merged.push(match current.get(key) {
            Some(live) => merge_values(earlier.get(key).map_or(&[], Vec::as_slice), new, live, item),
            None => as_stored(new, item),
        });
        merged.extend(followers.remove(&Some(key)).unwrap_or_default());
    }
    Some(merged)
}

fn keys(items: &[Value], identity: &Identity) -> Option<Vec<String>> {
    let key = |item: &Value| match identity {
        Identity::None => None,
        Identity::Value => Some(item.to_string()),
        Identity::Keys(fields) => {
            let value = |(name, default): &(String, Value)| {
                let is_known = !item[name].is_null() || !default.is_null();
                is_known.then(|| item.get(name).filter(|v| !v.is_null() && *v != "").unwrap_or(default).to_string())
            };
            Some(fields.iter().map(value).collect::<Option<Vec<_>>>()?.join(","))
        }
    };
    let keys: Vec<String> = items.iter().map(key).collect::<Option<_>>()?;
    (keys.iter().collect::<HashSet<_>>().len() == keys.len()).then_some(keys)
}

/// A port is keyed by its number, so one whose number was edited looks like somebody else's. Keeping it beside ours
/// would give two of one name, which the server refuses.
fn is_renumbered_port(live: &Value, restored: &[&Value], identity: &Identity) -> bool {
    let Identity::Keys(fields) = identity else { return false };
    let same_name = || restored.iter().any(|ours| ours["name"] == live["name"]);
    fields.iter().any(|(key, _)| key == "port" || (key == "containerPort" && live["name"].is_string())) && same_name()
}
