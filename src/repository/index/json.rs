//! Reads one chart's versions from an index in JSON. Whatever the index holds, this takes only a few MiB.

use std::cell::Cell;
use std::fmt;
use std::io::{self, Read};

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::json::Raw;
use crate::memory::MIB;
use crate::repository::Entry;

/// The most JSON for one version of one chart. An annotation may hold a chart's whole list of changes.
const MAX_ENTRY: usize = 2 * MIB;
const MAX_VERSIONS: usize = 20_000;
/// The most for the URLs of all versions together.
const MAX_URLS: usize = 4 * MIB;

/// `None` unless the JSON is an index within the limits. Only the entries of `chart` are kept in memory.
pub fn from_json(json: impl Read, chart: &str) -> Option<Vec<Entry>> {
    let allowance = Cell::new(MAX_ENTRY);
    let mut json = serde_json::Deserializer::from_reader(Metered { inner: json, allowance: &allowance });
    let found = Reader { part: Part::Index, chart, allowance: &allowance }.deserialize(&mut json).ok()?;
    json.end().ok()?;
    found
}

/// Fails once it has read `allowance` bytes. The parser would otherwise buffer a string of any length.
struct Metered<'a, R> {
    inner: R,
    allowance: &'a Cell<usize>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let len = self.inner.read(into)?;
        self.allowance.set(self.allowance.get().checked_sub(len).ok_or(io::ErrorKind::FileTooLarge)?);
        Ok(len)
    }
}

/// Reads one part of the index, and renews the allowance for each version.
#[derive(Clone, Copy)]
struct Reader<'a> {
    part: Part,
    chart: &'a str,
    allowance: &'a Cell<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Index,
    /// The map under `entries`.
    Charts,
    Versions,
    OtherChartsVersions,
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    /// `None` for an index with no `entries`.
    type Value = Option<Vec<Entry>>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Option<Vec<Entry>>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an index")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok((self.part != Part::Index).then(Vec::new))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut found = (self.part == Part::Charts).then(Vec::new);
        let reading = |part| Self { part, ..self };
        while let Some(key) = map.next_key::<String>()? {
            self.allowance.set(MAX_ENTRY);
            match self.part {
                Part::Index if key == "entries" => found = map.next_value_seed(reading(Part::Charts))?,
                Part::Index => drop(map.next_value::<IgnoredAny>()?),
                Part::Charts if key == self.chart => found = map.next_value_seed(reading(Part::Versions))?,
                Part::Charts => drop(map.next_value_seed(reading(Part::OtherChartsVersions))?),
                Part::Versions | Part::OtherChartsVersions => return Err(Error::custom("expected a list")),
            }
        }
        Ok(found)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        match self.part {
            Part::Index | Part::Charts => return Err(Error::custom("expected a map")),
            Part::Versions => return self.read_versions(items).map(Some),
            Part::OtherChartsVersions => {}
        }
        while items.next_element::<IgnoredAny>()?.is_some() {
            self.allowance.set(MAX_ENTRY);
        }
        Ok(None)
    }
}

impl Reader<'_> {
    /// Like Helm, this skips the versions that are not valid.
    fn read_versions<'de, A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<Entry>, A::Error> {
        let (mut entries, mut urls) = (Vec::new(), 0);
        while let Some(listed) = items.next_element::<Option<Listed>>()? {
            self.allowance.set(MAX_ENTRY);
            let Some(entry) = listed.and_then(Listed::entry) else { continue };
            urls += entry.location.len();
            entries.push(entry);
            if entries.len() > MAX_VERSIONS || urls > MAX_URLS {
                return Err(Error::custom("too many versions"));
            }
        }
        Ok(entries)
    }
}

/// The fields stay text, because a tree could take many times as much.
#[derive(Deserialize)]
struct Listed {
    name: Option<Box<RawValue>>,
    version: Option<Box<RawValue>>,
    r#type: Option<String>,
    urls: Option<Box<RawValue>>,
    digest: Option<Box<RawValue>>,
}

impl Listed {
    fn entry(self) -> Option<Entry> {
        if self.name?.get() == r#""""# || !matches!(self.r#type.as_deref(), None | Some("" | "application" | "library"))
        {
            return None;
        }
        let version = self.version?;
        // YAML reads `version: 1.2` as a number.
        let version = Raw(version.get()).parse::<String>().unwrap_or_else(|| version.get().to_owned());
        let digest = self.digest.and_then(|digest| Raw(digest.get()).text().parse().ok());
        let mut first_url = None;
        Raw(self.urls.as_deref().map_or("null", RawValue::get)).each_item(|url| {
            first_url.get_or_insert(url);
        });
        Entry::new(&version, digest, &first_url.map(Raw::text).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_charts_valid_versions_are_kept_and_no_part_may_be_huge() {
        let versions = r#"[{"name": "a", "version": 1.2, "urls": ["x", "y"]}, {"version": "2.0.0"}, null]"#;
        let (long, half) = ("x".repeat(MAX_ENTRY), "x".repeat(MAX_ENTRY / 2));
        let cases = [
            (format!(r#"{{"apiVersion": "v1", "entries": {{"b": null, "a": {versions}}}}}"#), Some("1.2 x")),
            (format!(r#"{{"entries": {{"b": ["{half}", "{half}", "{half}"], "a": {versions}}}}}"#), Some("1.2 x")),
            (r#"{"entries": {}}"#.to_owned(), Some("")),
            (r#"{"error": "try again"}"#.to_owned(), None),
            (r#"{"entries": []}"#.to_owned(), None),
            (format!(r#"{{"entries": {{"a": [{{"name": "{long}"}}]}}}}"#), None),
            (format!(r#"{{"{long}": 1, "entries": {{}}}}"#), None),
        ];
        for (row, (json, expected)) in cases.into_iter().enumerate() {
            let describe = |entry: &Entry| format!("{} {}", entry.version, entry.location);
            let read = from_json(json.as_bytes(), "a").map(|entries| entries.iter().map(describe).collect::<String>());
            assert_eq!(read.as_deref(), expected, "row {row}");
        }
    }
}
