//! Reads JSON into the nodes of a document. The YAML parser cannot, because it refuses some JSON, such as `"\/"`.

use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use super::Document;
use super::cursor::Span;
use super::error::{Error, Problem};
use super::parser::{Parsed, Shape, Slot};
use super::resolve::Tag;

/// The document, or `None` if the text is not one JSON value.
pub(super) fn parse(text: &str, memory_limit: usize) -> Result<Option<Document<'static>>, Error> {
    let parsed = Parsed { slots: Vec::new(), cooked: String::new(), weight: 0 };
    // Spans and indexes have 32 bits.
    let mut reader = Reader { parsed, memory_limit: memory_limit.min(u32::MAX as usize), is_over_limit: false };
    match reader.deserialize(&mut serde_json::Deserializer::from_str(text)) {
        Ok(()) => Ok(Some(Document::without_source(reader.parsed))),
        Err(error) if reader.is_over_limit => Err(Error::new(error.line().max(1), Problem::OutOfMemory)),
        Err(_) => Ok(None),
    }
}

struct Reader {
    parsed: Parsed,
    memory_limit: usize,
    is_over_limit: bool,
}

impl Reader {
    fn push<E: de::Error>(&mut self, shape: Shape) -> Result<(), E> {
        let slots = &mut self.parsed.slots;
        let more = if slots.len() == slots.capacity() { (slots.len() / 2).max(4) } else { 0 };
        self.is_over_limit = self.parsed.size() + more * size_of::<Slot>() > self.memory_limit;
        if self.is_over_limit {
            return Err(E::custom(Problem::OutOfMemory));
        }
        self.parsed.slots.reserve_exact(more);
        self.parsed.slots.push(Slot { shape, line: 1 });
        Ok(())
    }

    fn scalar<E: de::Error>(&mut self, text: &str, tag: Tag) -> Result<(), E> {
        let start = self.parsed.cooked.len();
        self.parsed.cooked.push_str(text);
        self.push(Shape::Scalar { text: Span::cooked(start, start + text.len()), tag })
    }

    fn collection<E: de::Error>(
        &mut self,
        shape: fn(u32) -> Shape,
        mut read_member: impl FnMut(&mut Self) -> Result<Option<()>, E>,
    ) -> Result<(), E> {
        let index = self.parsed.slots.len();
        self.push(shape(0))?;
        while read_member(self)?.is_some() {}
        self.parsed.slots[index].shape = shape(self.parsed.slots.len() as u32);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Reader {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Reader {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.scalar("", Tag::Null)
    }

    fn visit_bool<E: de::Error>(self, truth: bool) -> Result<(), E> {
        self.scalar(if truth { "true" } else { "false" }, Tag::Bool)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<(), E> {
        self.scalar(&number.to_string(), Tag::Int)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<(), E> {
        self.scalar(&number.to_string(), Tag::Int)
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<(), E> {
        self.scalar(&format!("{number:e}"), Tag::Float)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.scalar(text, Tag::Str)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.collection(|end| Shape::Sequence { end }, |reader| items.next_element_seed(reader))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.collection(
            |end| Shape::Mapping { end },
            |reader| entries.next_key_seed(&mut *reader)?.map(|()| entries.next_value_seed(reader)).transpose(),
        )
    }
}
