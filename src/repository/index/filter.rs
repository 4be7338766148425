//! Drops the lines of a large index that say nothing about one chart's versions, so that the rest can be parsed.
//!
//! Bitnami's index has 27 MB, and would take ten times that as a tree. This goes by indentation alone, and keeps whatever
//! it cannot place.

/// The fields of a version that are read.
const FIELDS: [&str; 5] = ["digest", "name", "type", "urls", "version"];

pub struct Filter<'a> {
    chart: &'a str,
    /// The columns of the keys that lead to the current line: `entries`, a chart, and a field of a version.
    columns: Vec<usize>,
    /// The column of the key whose value is being dropped.
    dropping: Option<usize>,
}

impl<'a> Filter<'a> {
    pub fn new(chart: &'a str) -> Self {
        Self { chart, columns: Vec::new(), dropping: None }
    }

    /// What stays of a line, which is given without its line break.
    pub fn keep<'l>(&mut self, line: &'l [u8]) -> Option<&'l [u8]> {
        let content = line.trim_ascii_start();
        let indent = line.len() - content.len();
        if content.is_empty() || content.starts_with(b"#") {
            return None;
        }
        // A list may stand at the column of its own key.
        let is_item = content == b"-" || content.starts_with(b"- ");
        let is_inside = |column: usize| indent > column || (indent == column && is_item);
        if self.dropping.is_some_and(is_inside) {
            return None;
        }
        self.dropping = None;
        while self.columns.pop_if(|column| !is_inside(*column)).is_some() {}

        let after_dash = if is_item { content[1..].trim_ascii_start() } else { content };
        let column = line.len() - after_dash.len();
        let Some(key) = key_of(after_dash) else { return Some(line) };
        let is_needed = match self.columns.len() {
            0 => key == b"entries" || key == b"apiVersion",
            1 => key == self.chart.as_bytes(),
            2 => FIELDS.iter().any(|field| field.as_bytes() == key),
            _ => return Some(line),
        };
        if is_needed {
            self.columns.push(column);
            return Some(line);
        }
        self.dropping = Some(column);
        is_item.then(|| &line[..=indent])
    }
}

/// The key that a line of a block mapping starts with, without its quotes.
fn key_of(content: &[u8]) -> Option<&[u8]> {
    let is_end = |&at: &usize| content.get(at + 1).is_none_or(u8::is_ascii_whitespace);
    let key = &content[..memchr::memchr_iter(b':', content).find(is_end)?];
    match key {
        [b'{' | b'[' | b'&', ..] => None,
        [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => Some(inner),
        _ => Some(key),
    }
}

#[cfg(test)]
mod tests {
    use helm_chart::yaml;
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_needed_fields_of_one_chart_stay() {
        let as_helm_writes = "apiVersion: v1\nentries:\n  other:\n  - version: 9.0.0\n    description: |\n      shop:\n\n      # text\n  \
            shop:\n  - annotations:\n      version: 8.0.0\n    dependencies:\n    - name: sub\n      version: 7.0.0\n    urls:\n    \
            - https://a/shop.tgz\n    version: 1.0.0\n  - version: 2.0.0\n    description: a long\n      text: folded\n  zebra: []\ngenerated: x\n";
        let indented = "---\n\"entries\":\n    other:\n        -   maintainers: &people [a]\n    'shop':\n        -   maintainers: *people\n            \
            version: 1.0.0\n            urls: [https://a/shop.tgz]\n        -\n            home: x\n            version: 2.0.0\napiVersion: v1\n";
        let expected = json!({
            "apiVersion": "v1",
            "entries": {"shop": [{"version": "1.0.0", "urls": ["https://a/shop.tgz"]}, {"version": "2.0.0"}]},
        });
        for index in [as_helm_writes, indented] {
            let mut filter = Filter::new("shop");
            let kept: Vec<_> = index.lines().filter_map(|line| filter.keep(line.as_bytes())).collect();
            assert_eq!(yaml::parse(str::from_utf8(&kept.join(&b'\n')).unwrap()).unwrap(), expected, "{index}");
        }
    }
}
