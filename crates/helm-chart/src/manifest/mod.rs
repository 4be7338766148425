//! From the output of templates to a release's manifest and hooks.

mod memo;
mod order;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

pub(crate) use memo::Memo;
use memo::Summary;
pub use order::{install_order, uninstall_order};

use crate::glob::Pattern;
use crate::version::Trim;
use crate::yaml::{self, Document, Node};
use crate::{Error, HelmVersion};

/// What the allocator adds to a small block.
const ALLOCATION_OVERHEAD: usize = 16;

const EVENTS: [&str; 9] = [
    "pre-install",
    "post-install",
    "pre-upgrade",
    "post-upgrade",
    "pre-rollback",
    "post-rollback",
    "pre-delete",
    "post-delete",
    "test",
];

/// A document with the annotation `helm.sh/hook`. The field names are those of Helm's release record.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hook {
    /// The object's name.
    pub name: String,
    /// The object's kind.
    pub kind: String,
    /// The template that rendered it.
    pub path: String,
    /// The document's text.
    pub manifest: String,
    /// When it runs, as in `pre-install`.
    pub events: Vec<String>,
    /// Lighter hooks run first.
    pub weight: i64,
    /// When it is deleted, as in `hook-succeeded`.
    pub delete_policies: Vec<String>,
}

impl Hook {
    /// About how many bytes the hook holds.
    pub(crate) fn size(&self) -> usize {
        let words = self.events.iter().chain(&self.delete_policies);
        let texts = [&self.name, &self.kind, &self.path, &self.manifest].into_iter().chain(words);
        texts.map(|text| size_of::<String>() + text.len() + ALLOCATION_OVERHEAD).sum()
    }
}

/// Sorts documents into hooks and ordinary resources.
pub(crate) struct Sorter<'a> {
    resources: Vec<Resource<'a>>,
    hooks: Vec<Hook>,
    /// What the documents may still weigh once loaded. Whoever applies them has to hold them all.
    room: usize,
    /// The bytes that the resources' kinds and the hooks hold.
    held: usize,
    memo: Option<&'a Memo>,
    helm: HelmVersion,
}

struct Resource<'a> {
    kind: String,
    path: &'a str,
    text: &'a str,
}

impl<'a> Sorter<'a> {
    pub(crate) fn new(room: usize, memo: Option<&'a Memo>, helm: HelmVersion) -> Self {
        Self { resources: Vec::new(), hooks: Vec::new(), room, held: 0, memo, helm }
    }

    /// Takes the output of one template. Documents of one kind keep the order in which they are added.
    /// `reserve` learns how many bytes the sorter needs in all.
    pub(crate) fn add(
        &mut self,
        path: &'a str,
        output: &'a [u8],
        reserve: &dyn Fn(usize) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let fault = |offset: usize, line: usize, problem: &dyn std::fmt::Display| {
            Error::output(path, output, memchr::memchr_iter(b'\n', &output[..offset]).count() + line, problem)
        };
        let output =
            str::from_utf8(output).map_err(|error| fault(error.valid_up_to(), 1, &"the text is not valid UTF-8"))?;
        for range in split(output, self.helm.behaviour().trim) {
            let text = &output[range.clone()];
            let remembered = self.memo.and_then(|memo| Some((memo, memo.key(text)?)));
            if let Some(summary) = remembered.and_then(|(memo, key)| memo.get(key)) {
                self.add_resource(summary, path, text)?;
                continue;
            }
            let not_yaml = |error: yaml::Error| fault(range.start, error.line(), &error.problem());
            let mut refusal = None;
            let document = Document::parse_within(text, &mut |bytes| {
                refusal = reserve(self.size() + bytes).err();
                refusal.is_none()
            });
            let document = document.map_err(|error| refusal.unwrap_or_else(|| not_yaml(error)))?;
            document.check().map_err(not_yaml)?;
            let head = Head::read(document.root()).map_err(|misfit| fault(range.start, misfit.line, &misfit))?;
            if let Some(events) = head.annotation("helm.sh/hook") {
                self.take_room(document.weight(), path)?;
                reserve(self.size() + text.len())?;
                let hook = head.hook(events, path, text);
                self.held += hook.as_ref().map_or(0, Hook::size);
                self.hooks.extend(hook);
            } else {
                let summary = Summary { kind: head.kind.into_owned(), weight: document.weight() };
                if let Some((memo, key)) = remembered {
                    memo.insert(key, &summary);
                }
                self.add_resource(summary, path, text)?;
            }
        }
        Ok(())
    }

    fn add_resource(&mut self, Summary { kind, weight }: Summary, path: &'a str, text: &'a str) -> Result<(), Error> {
        self.take_room(weight, path)?;
        self.held += kind.len() + ALLOCATION_OVERHEAD;
        self.resources.push(Resource { kind, path, text });
        Ok(())
    }

    fn take_room(&mut self, weight: usize, path: &str) -> Result<(), Error> {
        let left = self.room.checked_sub(weight + path.len() + size_of::<Hook>());
        self.room = left.ok_or_else(|| Error::file(path, "the rendered objects are too many or too large to load"))?;
        Ok(())
    }

    /// About how many bytes the sorter holds, and needs in order to sort.
    pub(crate) fn size(&self) -> usize {
        self.held + 2 * self.resources.len() * size_of::<Resource>() + self.hooks.len() * size_of::<Hook>()
    }

    /// The length of the manifest that the resources make.
    pub(crate) fn manifest_len(&self) -> usize {
        framed_len(self.resources.iter().map(|resource| (resource.path, resource.text)))
    }

    /// The paths and texts of the resources, and the hooks, both in the order of installation.
    pub(crate) fn finish(mut self) -> (Vec<(&'a str, &'a str)>, Vec<Hook>) {
        let helm = self.helm;
        let by_kind = |a: &str, b: &str| (helm.install_order(a), a).cmp(&(helm.install_order(b), b));
        self.resources.sort_by(|a, b| by_kind(&a.kind, &b.kind));
        self.hooks.sort_by(|a, b| by_kind(&a.kind, &b.kind));
        (self.resources.iter().map(|resource| (resource.path, resource.text)).collect(), self.hooks)
    }
}

/// Appends documents as Helm frames them, given their paths and texts.
pub(crate) fn append<'a>(stream: &mut String, documents: impl Iterator<Item = (&'a str, &'a str)> + Clone) {
    stream.reserve_exact(framed_len(documents.clone()));
    stream.extend(documents.flat_map(frame));
}

/// How many bytes [`append`] adds.
pub(crate) fn framed_len<'a>(documents: impl Iterator<Item = (&'a str, &'a str)>) -> usize {
    documents.flat_map(frame).map(str::len).sum()
}

pub(crate) fn frame<'a>((path, text): (&'a str, &'a str)) -> [&'a str; 5] {
    ["---\n# Source: ", path, "\n", text, "\n"]
}

/// The documents of `stream` that came from the templates which `pattern` matches, as `helm template --show-only`
/// picks them. A pattern is relative to the chart, as in `templates/*.yaml`.
pub fn select_templates<'a>(stream: &'a str, pattern: &str) -> Vec<&'a str> {
    HelmVersion::V3.select_templates(stream, pattern)
}

impl HelmVersion {
    /// As [`select_templates`], in this version of Helm.
    pub fn select_templates<'a>(self, stream: &'a str, pattern: &str) -> Vec<&'a str> {
        let Some(pattern) = Pattern::for_paths(pattern) else { return Vec::new() };
        let source = |document: &'a str| document.split_once("# Source: ")?.1.split_once('/')?.1.split('\n').next();
        let documents = split(stream, self.behaviour().trim).map(|range| &stream[range]);
        documents.filter(|document| source(document).is_some_and(|path| pattern.matches(path))).collect()
    }
}

/// Where the documents are, by Helm's rule, which is not YAML's: any line that starts with `---` separates, even in
/// `---x`, unless it directly follows another separator.
fn split(text: &str, trim: Trim) -> impl Iterator<Item = Range<usize>> {
    static SEPARATOR: LazyLock<Finder> = LazyLock::new(|| Finder::new("\n---"));
    let end = if trim == Trim::BothEnds { text.trim_end().len() } else { text.len() };
    let after_separator = move |at: usize| end - text[at + 3..end].trim_ascii_start().len();
    let mut at = end - text[..end].trim_start().len();
    if text[at..].starts_with("---") {
        at = after_separator(at);
    }
    let documents = std::iter::from_fn(move || {
        if at == end {
            return None;
        }
        let start = at;
        let separator = SEPARATOR.find(&text.as_bytes()[at..end]).map(|len| at + len);
        at = separator.map_or(end, |separator| after_separator(separator + 1));
        let document = match (trim, separator) {
            (_, None) => &text[start..end],
            (Trim::BothEnds, Some(separator)) => text[start..separator].trim_end(),
            (Trim::Start, Some(separator)) => text[start..separator].trim_ascii_end(),
        };
        Some(start + document.len() - document.trim_start().len()..start + document.len())
    });
    // Only white space beyond ASCII can make up a whole document. Helm 3 keeps that as an empty one.
    documents.filter(move |document| trim == Trim::BothEnds || !document.is_empty())
}

/// What Helm reads of each document. It refuses a release in which these have the wrong type.
struct Head<'a> {
    kind: Cow<'a, str>,
    name: Cow<'a, str>,
    annotations: Vec<(Cow<'a, str>, Cow<'a, str>)>,
}

impl<'a> Head<'a> {
    fn read(root: Node<'a>) -> Result<Self, yaml::Misfit> {
        let root = root.expect_mapping("the document")?;
        root.text_field("apiVersion")?;
        let metadata = root.field("metadata").map(|node| node.expect_mapping("metadata")).transpose()?;
        Ok(Self {
            kind: root.text_field("kind")?,
            name: metadata.map(|node| node.text_field("name")).transpose()?.unwrap_or_default(),
            annotations: metadata
                .map(|node| node.text_map_field("annotations"))
                .transpose()?
                .flatten()
                .unwrap_or_default(),
        })
    }

    fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.iter().rfind(|(key, _)| key == name).map(|(_, value)| &**value)
    }

    /// Helm drops a document that names any event that it doesn't know, such as Helm 2's `crd-install`.
    fn hook(&self, events: &str, path: &str, text: &str) -> Option<Hook> {
        let words = |list: &str| list.split(',').map(|word| word.trim().to_lowercase()).collect::<Vec<_>>();
        let known = |event: String| match event.as_str() {
            "test-success" => Some("test".to_owned()),
            name => EVENTS.contains(&name).then_some(event),
        };
        Some(Hook {
            events: words(events).into_iter().map(known).collect::<Option<_>>()?,
            name: self.name.to_string(),
            kind: self.kind.to_string(),
            path: path.to_owned(),
            manifest: text.to_owned(),
            weight: self.annotation("helm.sh/hook-weight").and_then(|weight| weight.parse().ok()).unwrap_or(0),
            delete_policies: self.annotation("helm.sh/hook-delete-policy").map(words).unwrap_or_default(),
        })
    }
}
