//! A parsed document, which can be looked into or built into values.

use std::borrow::Cow;

use super::encoding::check_characters;
use super::error::{Error, Problem};
use super::parser::{self, Parsed, Reserve, Shape};
use super::resolve::{Scalar, Tag, resolve};

pub(crate) struct Document<'a> {
    source: &'a str,
    parsed: Parsed,
}

/// Makes values of some type from the nodes of a document.
pub(crate) trait Build {
    type Value;

    fn scalar(scalar: Scalar) -> Self::Value;
    fn list(items: Vec<Self::Value>) -> Self::Value;
    /// Of two entries with the same key, the later one counts.
    fn map(entries: Vec<(Cow<str>, Self::Value)>) -> Self::Value;
}

impl<'a> Document<'a> {
    /// Parses the first document of a text.
    pub(crate) fn parse(source: &'a str) -> Result<Self, Error> {
        Self::parse_within(source, &mut |_| true)
    }

    /// As [`Document::parse`], with the memory that `reserve` grants.
    pub(crate) fn parse_within(source: &'a str, reserve: Reserve) -> Result<Self, Error> {
        let source = source.strip_prefix('\u{FEFF}').unwrap_or(source);
        check_characters(source)?;
        let parsed = parser::parse(source, &mut |bytes| reserve(bytes)).map_err(|error| error.with_hint(source))?;
        Ok(Self { source, parsed })
    }

    /// A document whose scalars are all in the cooked text.
    pub(super) fn without_source(parsed: Parsed) -> Self {
        Self { source: "", parsed }
    }

    /// The bytes that the document holds beside its source.
    pub(super) fn size(&self) -> usize {
        self.parsed.size()
    }

    pub(crate) fn root(&self) -> Node<'_> {
        Node { document: self, index: 0 }
    }

    /// About how many bytes the document takes once built.
    pub(crate) fn weight(&self) -> usize {
        self.parsed.weight
    }

    /// As [`Document::weight`], when it is built into values for templates.
    pub(crate) fn weight_for_templates(&self) -> usize {
        self.parsed.weight_for_templates()
    }

    /// Finds the faults that building would find, without building.
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.root().check()
    }
}

/// A node of a document. Aliases are followed on the way to it.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    document: &'a Document<'a>,
    index: u32,
}

impl<'a> Node<'a> {
    pub(crate) fn line(self) -> usize {
        self.document.parsed.slots[self.index as usize].line as usize
    }

    pub(crate) fn build<B: Build>(self) -> Result<B::Value, Error> {
        Ok(match self.shape() {
            Shape::Mapping { .. } => {
                let mut entries = Vec::with_capacity(self.children().count() / 2);
                self.each_entry(&mut |key, value| {
                    entries.push((key.key()?, value.build::<B>()?));
                    Ok(())
                })?;
                B::map(entries)
            }
            Shape::Sequence { .. } => B::list(self.children().map(Self::build::<B>).collect::<Result<_, _>>()?),
            _ => B::scalar(self.finite_scalar()?),
        })
    }

    pub(super) fn check(self) -> Result<(), Error> {
        match self.shape() {
            Shape::Mapping { .. } => self.each_entry(&mut |key, value| {
                if !key.is_text_or_boolean() {
                    key.key()?;
                }
                value.check()
            }),
            Shape::Sequence { .. } => self.children().try_for_each(Self::check),
            _ if self.is_text_or_boolean() => Ok(()),
            _ => self.finite_scalar().map(drop),
        }
    }

    /// Whether a glance shows that. Such a scalar is sound as a key and as a value, and need not be resolved.
    #[inline]
    fn is_text_or_boolean(self) -> bool {
        match self.shape() {
            Shape::Scalar { tag: Tag::Str, .. } => true,
            Shape::Scalar { text, tag: Tag::None } => {
                let text = text.of(self.document.source, &self.document.parsed.cooked);
                text.as_bytes().first().is_some_and(u8::is_ascii_alphabetic) && !text.eq_ignore_ascii_case("null")
            }
            _ => false,
        }
    }

    pub(crate) fn is_mapping(self) -> bool {
        matches!(self.shape(), Shape::Mapping { .. })
    }

    pub(crate) fn is_null(self) -> bool {
        matches!(self.scalar(), Ok(Some(Scalar::Null)))
    }

    /// The name that JSON has for this kind of node.
    pub(crate) fn kind(self) -> &'static str {
        match self.scalar() {
            Ok(Some(Scalar::Null)) => "null",
            Ok(Some(Scalar::Bool(_))) => "bool",
            Ok(Some(Scalar::Int(_) | Scalar::Uint(_) | Scalar::Float(_))) => "number",
            Ok(Some(Scalar::Str(_))) | Err(_) => "string",
            Ok(None) if self.is_mapping() => "object",
            Ok(None) => "array",
        }
    }

    /// A scalar as a Go string field receives it: `1.10` is `"1.1"`, `yes` is `"true"` and null is empty.
    pub(crate) fn as_text(self) -> Option<Cow<'a, str>> {
        self.scalar().ok()?.map(Scalar::into_text)
    }

    pub(crate) fn items(self) -> Option<impl Iterator<Item = Self>> {
        matches!(self.shape(), Shape::Sequence { .. }).then(|| self.children())
    }

    /// The entries of a mapping with merges applied, weakest first. Keys that `check` refuses are left out.
    pub(crate) fn entries(self) -> Option<Vec<(Cow<'a, str>, Self)>> {
        let mut entries = Vec::new();
        let mut collect = |key: Self, value| {
            entries.extend(key.key().ok().map(|key| (key, value)));
            Ok(())
        };
        (self.is_mapping() && self.each_entry(&mut collect).is_ok()).then_some(entries)
    }

    /// The key and value of the strongest entry whose key is `wanted`.
    pub(crate) fn entry(self, wanted: impl Fn(&str) -> bool) -> Option<(Self, Self)> {
        let mut found = None;
        let mut look = |key: Self, value| {
            if wanted(&key.key()?) {
                found = Some((key, value));
            }
            Ok(())
        };
        (self.is_mapping() && self.each_entry(&mut look).is_ok()).then_some(found)?
    }

    /// `<<` applies where it stands and overwrites earlier keys, against the YAML specification but as go-yaml v2 does.
    pub(super) fn each_entry(self, visit: &mut dyn FnMut(Self, Self) -> Result<(), Error>) -> Result<(), Error> {
        if !self.is_mapping() {
            return Err(self.fault(Problem::BadMerge));
        }
        let mut children = self.children();
        while let (Some(key), Some(value)) = (children.next(), children.next()) {
            if !key.is_merge() {
                visit(key, value)?;
            } else if let Some(sources) = value.items() {
                sources.collect::<Vec<_>>().into_iter().rev().try_for_each(|source| source.each_entry(visit))?;
            } else {
                value.each_entry(visit)?;
            }
        }
        Ok(())
    }

    fn is_merge(self) -> bool {
        matches!(self.shape(), Shape::Scalar { text, tag: Tag::None | Tag::Merge }
            if text.len() == 2 && text.of(self.document.source, &self.document.parsed.cooked) == "<<")
    }

    pub(super) fn key(self) -> Result<Cow<'a, str>, Error> {
        match self.scalar()? {
            None | Some(Scalar::Null | Scalar::Uint(_)) => Err(self.fault(Problem::BadKey)),
            Some(Scalar::Float(number)) if number.is_nan() => Ok(".nan".into()),
            Some(Scalar::Float(number)) if (number as f32).is_infinite() => {
                Ok(if number > 0.0 { ".inf" } else { "-.inf" }.into())
            }
            Some(scalar) => Ok(scalar.into_text()),
        }
    }

    pub(super) fn finite_scalar(self) -> Result<Scalar<'a>, Error> {
        match self.scalar()?.unwrap_or(Scalar::Null) {
            Scalar::Float(number) if number.is_nan() => Err(self.fault(Problem::NotFinite("NaN"))),
            Scalar::Float(f64::INFINITY) => Err(self.fault(Problem::NotFinite("+Inf"))),
            Scalar::Float(f64::NEG_INFINITY) => Err(self.fault(Problem::NotFinite("-Inf"))),
            scalar => Ok(scalar),
        }
    }

    fn scalar(self) -> Result<Option<Scalar<'a>>, Error> {
        let Shape::Scalar { text, tag } = self.shape() else { return Ok(None) };
        let text = text.of(self.document.source, &self.document.parsed.cooked);
        resolve(text, tag).map(Some).map_err(|problem| self.fault(problem))
    }

    fn children(self) -> impl Iterator<Item = Self> {
        let end = match self.shape() {
            Shape::Sequence { end } | Shape::Mapping { end } => end,
            Shape::Scalar { .. } | Shape::Alias { .. } => 0,
        };
        let mut next = self.index + 1;
        std::iter::from_fn(move || {
            let child = Self { index: next, ..self };
            let (index, after) = match (next < end).then(|| child.shape())? {
                Shape::Sequence { end } | Shape::Mapping { end } => (next, end),
                Shape::Scalar { .. } => (next, next + 1),
                Shape::Alias { target } => (target, next + 1),
            };
            next = after;
            Some(Self { index, ..self })
        })
    }

    fn shape(self) -> Shape {
        self.document.parsed.slots[self.index as usize].shape
    }

    pub(super) fn fault(self, problem: Problem) -> Error {
        Error::new(self.line(), problem)
    }
}
