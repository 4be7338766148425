//! The entries of a channel, which say what OLM upgrades to what. These functions are pure.

use serde_json::{Value, json};

use crate::json::{self, items, text};

/// The bundles that one bundle is an upgrade of.
#[derive(Default)]
pub struct Edges<'a> {
    pub replaces: Option<&'a str>,
    pub skips: Vec<&'a str>,
    pub skip_range: Option<&'a str>,
}

/// Why OLM would refuse a channel. Each message follows the channel's name.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Problem {
    #[error(
        "would end in each of {}, and OLM needs one newest version; \
         write the bundle again with `make bundle REPLACES=VERSION`, for the version that it follows",
        .0.join(" and ")
    )]
    SeveralHeads(Vec<String>),
    #[error("would have versions that replace each other in a circle")]
    Cycle,
    #[error("would have no upgrade from {0} to its newest version")]
    Stranded(String),
}

pub fn entries(channel: &Value) -> &[Value] {
    items(&channel["entries"])
}

/// Adds the bundle `name` to a channel. `everywhere` has the entries of all the package's channels.
///
/// An entry that is there already keeps the edges that the bundle does not give, since they may be the author's.
pub fn add<'a>(entries: &mut Vec<Value>, name: &str, mut edges: Edges<'a>, everywhere: &'a [Value]) {
    // A slower channel lacks some versions. The bundle then replaces the last one that it has, and skips the others.
    let earlier = chain(edges.replaces, everywhere);
    if let Some(present) = earlier.iter().position(|it| *it != name && find(entries, it).is_some()) {
        edges.replaces = Some(earlier[present]);
        edges.skips.extend(&earlier[..present]);
    }

    let index = entries.iter().position(|entry| entry["name"] == name).unwrap_or_else(|| {
        entries.push(json!({"name": name}));
        entries.len() - 1
    });
    let mut skips = items(&entries[index]["skips"]).to_vec();
    for skip in edges.skips.into_iter().map(Value::from) {
        if !skips.contains(&skip) {
            skips.push(skip);
        }
    }
    let entry = json::map_at(&mut entries[index], &[]);
    for (key, value) in [("replaces", edges.replaces), ("skipRange", edges.skip_range)] {
        if let Some(value) = value {
            entry.insert(key.into(), value.into());
        }
    }
    if !skips.is_empty() {
        entry.insert("skips".into(), skips.into());
    }
}

/// OLM needs one head, from which `replaces` leads to every entry that is not skipped.
pub fn check(entries: &[Value]) -> Result<(), Problem> {
    let names = || entries.iter().map(|entry| text(&entry["name"]));
    let is_skipped = |name: &str| entries.iter().flat_map(|entry| items(&entry["skips"])).any(|skip| skip == name);
    let is_replaced = |name: &str| entries.iter().any(|entry| entry["replaces"] == name);
    let heads: Vec<_> = names().filter(|name| !is_skipped(name) && !is_replaced(name)).collect();
    let reached = match heads[..] {
        [] => return Err(Problem::Cycle),
        [head] => chain(Some(head), entries),
        _ => return Err(Problem::SeveralHeads(heads.into_iter().map(str::to_owned).collect())),
    };
    if reached.last().and_then(|oldest| replaced_by(oldest, entries)).is_some() {
        return Err(Problem::Cycle);
    }
    match names().find(|name| !reached.contains(name) && !is_skipped(name)) {
        Some(name) => Err(Problem::Stranded(name.to_owned())),
        None => Ok(()),
    }
}

/// `start`, what that replaces, and so on. It ends before a name would come a second time.
fn chain<'a>(start: Option<&'a str>, entries: &'a [Value]) -> Vec<&'a str> {
    let mut names = Vec::new();
    let mut next = start;
    while let Some(name) = next.filter(|name| !names.contains(name)) {
        names.push(name);
        next = replaced_by(name, entries);
    }
    names
}

fn replaced_by<'a>(name: &str, entries: &'a [Value]) -> Option<&'a str> {
    find(entries, name)?["replaces"].as_str()
}

fn find<'a>(entries: &'a [Value], name: &str) -> Option<&'a Value> {
    entries.iter().find(|entry| entry["name"] == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `c>b~a` is an entry `c` that replaces `b` and skips `a`.
    fn parse(entries: &str) -> Vec<Value> {
        let entry = |word: &str| {
            let (word, skip) = word.split_once('~').map_or((word, None), |(word, skip)| (word, Some([skip])));
            let (name, replaces) = word.split_once('>').map_or((word, None), |(name, old)| (name, Some(old)));
            let mut entry = json!({"name": name, "replaces": replaces, "skips": skip});
            json::remove_nulls(&mut entry);
            entry
        };
        entries.split_whitespace().map(entry).collect()
    }

    #[test]
    fn a_bundle_follows_the_last_version_that_the_channel_has() {
        let everywhere = parse("a b>a");
        for (before, replaces, after) in [
            ("", None, "c"),
            ("", Some("b"), "c>b"),
            ("a b>a", Some("b"), "a b>a c>b"),
            ("a", Some("b"), "a c>a~b"),
            ("a c>a~b", Some("b"), "a c>a~b"),
            ("b c>b~x", None, "b c>b~x"),
        ] {
            let mut entries = parse(before);
            add(&mut entries, "c", Edges { replaces, ..Edges::default() }, &everywhere);
            assert_eq!(entries, parse(after), "{before}");
        }
    }

    #[test]
    fn every_version_of_a_channel_must_lead_to_one_head() {
        let heads = |names: [&str; 2]| Err(Problem::SeveralHeads(names.map(str::to_owned).into()));
        for (entries, expected) in [
            ("a", Ok(())),
            ("b>gone c>b", Ok(())),
            ("a b>a c>a~b", Ok(())),
            ("a b", heads(["a", "b"])),
            ("a b>a c>a", heads(["b", "c"])),
            ("a>b b>a", Err(Problem::Cycle)),
            ("a>b b>a c>b", Err(Problem::Cycle)),
            ("a b>a c~b", Err(Problem::Stranded("a".into()))),
        ] {
            assert_eq!(check(&parse(entries)), expected, "{entries}");
        }
    }
}
