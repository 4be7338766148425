//! Writes documents as JSON text, without the tree of values that would take many times their size.

use std::borrow::Cow;
use std::io;

use super::error::{Error, Problem};
use super::{Document, Node, Scalar, for_each_stretch, json_input, may_be_json};

/// What a finished document costs beside its text: its place in the list, and the allocator's rounding.
const BYTES_PER_DOCUMENT: usize = 64;

/// What [`parse`](super::parse) reads, as the JSON that `serde_json::to_string` would make of it, in about
/// `memory_limit` bytes at most. [`Error::is_out_of_memory`] tells that limit from a fault in the text.
pub fn parse_as_json(text: &str, memory_limit: usize) -> Result<String, Error> {
    write(&parse(text, memory_limit)?, text.len(), memory_limit)
}

/// What [`documents`](super::documents) reads, each as in [`parse_as_json`]. The limit is for all of them together.
pub fn documents_as_json(text: &str, memory_limit: usize) -> Result<Vec<String>, Error> {
    if may_be_json(text)
        && let Some(documents) = json_stream(text, memory_limit)?
    {
        return Ok(documents);
    }
    let mut documents = Vec::new();
    let mut room = memory_limit;
    for_each_stretch(text, |stretch| {
        let document = parse(stretch, room)?;
        if !document.root().is_null() {
            let json = write(&document, stretch.len(), room)?;
            room = room.saturating_sub(json.len() + BYTES_PER_DOCUMENT);
            documents.push(json);
        }
        Ok(())
    })?;
    Ok(documents)
}

/// The values of a stream of JSON, or `None` if the text is not one.
fn json_stream(text: &str, mut room: usize) -> Result<Option<Vec<String>>, Error> {
    let mut documents = Vec::new();
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<&serde_json::value::RawValue>();
    for value in &mut stream {
        let Ok(value) = value else { return Ok(None) };
        let Some(document) = json_input::parse(value.get(), room)? else { return Ok(None) };
        let json = write(&document, value.get().len(), room)?;
        room = room.saturating_sub(json.len() + BYTES_PER_DOCUMENT);
        documents.push(json);
    }
    Ok(Some(documents))
}

fn parse(text: &str, memory_limit: usize) -> Result<Document<'_>, Error> {
    Document::parse_within(text, &mut |bytes| bytes <= memory_limit)
}

fn write(document: &Document, expected_len: usize, memory_limit: usize) -> Result<String, Error> {
    let room = memory_limit.saturating_sub(document.size());
    let output = Output { bytes: Vec::with_capacity(expected_len.min(room / 2)), room };
    let mut writer = Writer { output, entries: Vec::new() };
    if let Err(error) = writer.node(document.root()) {
        drop(writer);
        // The writer goes in the order of the keys, but the fault to report is the first in the text.
        return Err(document.check().err().unwrap_or(error));
    }
    let mut bytes = writer.output.bytes;
    bytes.shrink_to_fit();
    Ok(String::from_utf8(bytes).expect("serde_json writes UTF-8"))
}

struct Writer<'a> {
    output: Output,
    /// The entries of all the mappings that are being written, innermost last.
    entries: Vec<Entry<'a>>,
}

struct Entry<'a> {
    key: Cow<'a, str>,
    /// Of two entries with the same key, the later one counts.
    position: usize,
    value: Node<'a>,
}

impl<'a> Writer<'a> {
    fn node(&mut self, node: Node<'a>) -> Result<(), Error> {
        if node.is_mapping() {
            return self.mapping(node);
        }
        let Some(items) = node.items() else {
            let scalar = node.finite_scalar()?;
            return self.scalar(&scalar).map_err(|_| node.fault(Problem::OutOfMemory));
        };
        self.punctuation(b'[', node)?;
        for (index, item) in items.enumerate() {
            if index > 0 {
                self.punctuation(b',', item)?;
            }
            self.node(item)?;
        }
        self.punctuation(b']', node)
    }

    fn mapping(&mut self, mapping: Node<'a>) -> Result<(), Error> {
        let start = self.entries.len();
        mapping.each_entry(&mut |key, value| self.push_entry(key, value))?;
        // The entries are sorted backwards, so that each is popped in its turn, and before those that it replaces.
        self.entries[start..].sort_unstable_by(|a, b| b.key.cmp(&a.key).then(a.position.cmp(&b.position)));
        self.punctuation(b'{', mapping)?;
        let mut previous_key = None;
        while self.entries.len() > start
            && let Some(Entry { key, value, .. }) = self.entries.pop()
        {
            match &previous_key {
                Some(previous) if *previous == key => {
                    value.check()?;
                    continue;
                }
                Some(_) => self.punctuation(b',', value)?,
                None => {}
            }
            serde_json::to_writer(&mut self.output, &key).map_err(|_| value.fault(Problem::OutOfMemory))?;
            self.punctuation(b':', value)?;
            self.node(value)?;
            previous_key = Some(key);
        }
        self.punctuation(b'}', mapping)
    }

    fn push_entry(&mut self, key: Node<'a>, value: Node<'a>) -> Result<(), Error> {
        if self.entries.len() == self.entries.capacity() {
            let more = (self.entries.len() / 2).max(16);
            self.output.give_up(more * size_of::<Entry>()).map_err(|_| key.fault(Problem::OutOfMemory))?;
            self.entries.reserve_exact(more);
        }
        self.entries.push(Entry { key: key.key()?, position: self.entries.len(), value });
        Ok(())
    }

    fn scalar(&mut self, scalar: &Scalar) -> serde_json::Result<()> {
        let output = &mut self.output;
        match *scalar {
            Scalar::Null => serde_json::to_writer(output, &()),
            Scalar::Bool(truth) => serde_json::to_writer(output, &truth),
            Scalar::Int(number) => serde_json::to_writer(output, &number),
            Scalar::Uint(number) => serde_json::to_writer(output, &number),
            Scalar::Float(number) => serde_json::to_writer(output, &number),
            Scalar::Str(ref text) => serde_json::to_writer(output, text),
        }
    }

    fn punctuation(&mut self, byte: u8, near: Node) -> Result<(), Error> {
        io::Write::write_all(&mut self.output, &[byte]).map_err(|_| near.fault(Problem::OutOfMemory))
    }
}

/// A buffer whose capacity stays within `room`.
struct Output {
    bytes: Vec<u8>,
    room: usize,
}

impl Output {
    /// Leaves `bytes` of the room to something else.
    fn give_up(&mut self, bytes: usize) -> io::Result<()> {
        let room = self.room.checked_sub(bytes).filter(|&room| room >= self.bytes.len());
        self.room = room.ok_or(io::ErrorKind::OutOfMemory)?;
        self.bytes.shrink_to(self.room);
        Ok(())
    }

    #[cold]
    fn grow(&mut self, additional: usize) -> io::Result<()> {
        let needed = self.bytes.len() + additional;
        if needed > self.room {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        self.bytes.reserve_exact((needed + needed / 2).min(self.room) - self.bytes.len());
        Ok(())
    }
}

impl io::Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        if bytes.len() > self.bytes.capacity() - self.bytes.len() {
            self.grow(bytes.len())?;
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
