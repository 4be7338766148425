//! Reads mappings as Go reads them into a struct: keys match in any case, null is absent, and any scalar is a string.

use std::borrow::Cow;

use super::Node;

/// A node of the wrong kind.
#[derive(Debug, thiserror::Error)]
#[error("{what} must be {wanted}, not {found}")]
pub(crate) struct Misfit {
    pub(crate) line: usize,
    what: String,
    wanted: &'static str,
    found: &'static str,
}

pub(crate) type TextMap<'a> = Vec<(Cow<'a, str>, Cow<'a, str>)>;

impl<'a> Node<'a> {
    pub(crate) fn field(self, name: &str) -> Option<Self> {
        let (_, value) = self.entry(|key| key == name).or_else(|| self.entry(|key| key.eq_ignore_ascii_case(name)))?;
        (!value.is_null()).then_some(value)
    }

    /// Null passes, as a mapping with no fields.
    pub(crate) fn expect_mapping(self, what: &str) -> Result<Self, Misfit> {
        if self.is_mapping() || self.is_null() { Ok(self) } else { Err(self.misfit(what, "a map")) }
    }

    pub(crate) fn expect_text(self, what: &str) -> Result<Cow<'a, str>, Misfit> {
        self.as_text().ok_or_else(|| self.misfit(what, "a string"))
    }

    pub(crate) fn text_field(self, name: &str) -> Result<Cow<'a, str>, Misfit> {
        self.field(name).map_or(Ok("".into()), |node| node.expect_text(name))
    }

    pub(crate) fn bool_field(self, name: &str) -> Result<bool, Misfit> {
        match self.field(name) {
            Some(node) if node.kind() != "bool" => Err(node.misfit(name, "true or false")),
            node => Ok(node.and_then(Self::as_text).is_some_and(|text| text == "true")),
        }
    }

    pub(crate) fn list_field<T>(
        self,
        name: &str,
        read: impl FnMut(Self) -> Result<T, Misfit>,
    ) -> Result<Option<Vec<T>>, Misfit> {
        let read = |node: Self| node.items().ok_or_else(|| node.misfit(name, "a list"))?.map(read).collect();
        self.field(name).map(read).transpose()
    }

    /// Of two entries with one key, the later counts.
    pub(crate) fn text_map_field(self, name: &str) -> Result<Option<TextMap<'a>>, Misfit> {
        let read = |node: Self| {
            let entries = node.entries().ok_or_else(|| node.misfit(name, "a map"))?;
            let text =
                |value: Self| value.as_text().ok_or_else(|| value.misfit(&format!("each of {name}"), "a string"));
            entries.into_iter().map(|(key, value)| Ok((key, text(value)?))).collect()
        };
        self.field(name).map(read).transpose()
    }

    pub(crate) fn misfit(self, what: &str, wanted: &'static str) -> Misfit {
        let found = match self.kind() {
            "object" => "a map",
            "array" => "a list",
            "string" => "a string",
            "number" => "a number",
            "bool" => "a boolean",
            other => other,
        };
        Misfit { line: self.line(), what: what.to_owned(), wanted, found }
    }
}
