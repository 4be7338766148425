//! The grammar: turns the tokens of the first document into a flat list of nodes, each followed by its children.

use std::collections::HashMap;

use super::cursor::Span;
use super::error::{Error, Problem};
use super::resolve::Tag;
use super::scanner::{Kind, Scanner, Token, is_name_byte};

pub(super) const MAX_DEPTH: usize = 256;

/// A document's weight estimates the bytes that it takes as a tree of values, with its aliases expanded.
pub(super) const MAX_WEIGHT: usize = 32 << 20;
const NODE_WEIGHT: usize = 48;
const MAPPING_WEIGHT: usize = 512;
/// The maps of templates are smaller than those of `serde_json`.
const TEMPLATE_MAP_WEIGHT: usize = 256;

#[derive(Debug, Clone, Copy)]
pub(super) struct Slot {
    pub(super) shape: Shape,
    pub(super) line: u32,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Shape {
    Scalar {
        text: Span,
        tag: Tag,
    },
    /// `end` is the index after the last descendant.
    Sequence {
        end: u32,
    },
    Mapping {
        end: u32,
    },
    Alias {
        target: u32,
    },
}

pub(super) struct Parsed {
    pub(super) slots: Vec<Slot>,
    pub(super) cooked: String,
    pub(super) weight: usize,
}

impl Parsed {
    /// The weight as values for templates. A mapping that an alias repeats keeps its full weight, which errs upward.
    pub(super) fn weight_for_templates(&self) -> usize {
        let mappings = self.slots.iter().filter(|slot| matches!(slot.shape, Shape::Mapping { .. })).count();
        self.weight.saturating_sub(mappings * (MAPPING_WEIGHT - TEMPLATE_MAP_WEIGHT))
    }

    /// The bytes that the nodes hold.
    pub(super) fn size(&self) -> usize {
        self.slots.capacity() * size_of::<Slot>() + self.cooked.capacity()
    }
}

/// Learns how many bytes the parser needs in all, whenever that has grown, and says whether it may have them.
pub(crate) type Reserve<'a> = &'a mut dyn FnMut(usize) -> bool;

pub(super) fn parse<'a>(source: &'a str, reserve: Reserve<'a>) -> Result<Parsed, Error> {
    if source.len() > MAX_WEIGHT {
        return Err(Error::new(1, Problem::TooLarge));
    }
    let mut parser = Parser {
        scanner: Scanner::new(source),
        slots: Vec::new(),
        reserve,
        reserved_besides_slots: 0,
        anchors: HashMap::new(),
        handles: HashMap::new(),
        weight: 0,
        depth: 0,
        deepest: 0,
    };
    parser.document()?;
    Ok(Parsed { slots: parser.slots, cooked: parser.scanner.cursor.cooked, weight: parser.weight })
}

#[derive(Clone, Copy)]
enum Anchor {
    Open { slot: u32 },
    Closed { slot: u32, weight: usize, height: usize },
}

/// Which collections may start at a place.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Flow,
    Block,
    /// A key or value of a block mapping, where a sequence needs no indentation of its own.
    BlockEntry,
}

struct Parser<'a> {
    scanner: Scanner<'a>,
    slots: Vec<Slot>,
    reserve: Reserve<'a>,
    reserved_besides_slots: usize,
    anchors: HashMap<&'a str, Anchor>,
    /// The prefixes that `%TAG` directives declare.
    handles: HashMap<&'a str, &'a str>,
    weight: usize,
    depth: usize,
    /// The greatest depth reached inside the innermost open anchor.
    deepest: usize,
}

impl<'a> Parser<'a> {
    /// Whatever follows the first node is ignored, as it is by go-yaml: `" a: 1\nb: 2"` has no `b`.
    fn document(&mut self) -> Result<(), Error> {
        if matches!(self.scanner.peek()?.kind, Kind::Directive | Kind::DocumentStart) {
            while let Some(directive) = self.take(Kind::Directive)? {
                self.directive(directive)?;
            }
            self.expect(Kind::DocumentStart, "did not find expected <document start>")?;
            self.node_unless(&[Kind::Directive, Kind::DocumentStart, Kind::DocumentEnd, Kind::End], Place::Block)?;
        } else {
            self.node_unless(&[Kind::End], Place::Block)?;
        }
        self.scanner.peek().map(drop)
    }

    fn directive(&mut self, token: Token) -> Result<(), Error> {
        let words = self.source_of(token).split_ascii_whitespace().take_while(|word| !word.starts_with('#'));
        match words.collect::<Vec<_>>()[..] {
            ["%YAML", "1.1"] => {}
            ["%TAG", handle, prefix] => drop(self.handles.insert(handle, prefix)),
            ["%YAML", ..] => return Err(fault(token, "found incompatible YAML document")),
            _ => return Err(fault(token, "found a malformed %TAG directive")),
        }
        Ok(())
    }

    fn node(&mut self, place: Place) -> Result<(), Error> {
        let (mut anchor, mut tag) = (None, None);
        let token = loop {
            let token = self.scanner.peek()?;
            match token.kind {
                Kind::Anchor if anchor.is_none() => anchor = Some(self.source_of(token)),
                Kind::Tag if tag.is_none() => tag = Some(self.tag(token)?),
                _ => break token,
            }
            self.scanner.advance();
        };
        let Some(name) = anchor else { return self.content(token, tag, tag.is_some(), place) };

        let (slot, weight_before) = (self.slots.len() as u32, self.weight);
        let outer_deepest = std::mem::replace(&mut self.deepest, self.depth);
        self.anchors.insert(name, Anchor::Open { slot });
        self.content(token, tag, true, place)?;
        // An anchor of the same name further inside stays in force.
        if let Some(anchor) = self.anchors.get_mut(name)
            && matches!(anchor, Anchor::Open { slot: open } if *open == slot)
        {
            *anchor = Anchor::Closed { slot, weight: self.weight - weight_before, height: self.deepest - self.depth };
        }
        self.deepest = self.deepest.max(outer_deepest);
        Ok(())
    }

    fn content(&mut self, token: Token, tag: Option<Tag>, has_properties: bool, place: Place) -> Result<(), Error> {
        match token.kind {
            Kind::Plain | Kind::Text => {
                self.scanner.advance();
                let untagged = if token.kind == Kind::Plain { Tag::None } else { Tag::Str };
                self.scalar(token.text, tag.unwrap_or(untagged), token.line)
            }
            Kind::Alias if !has_properties => self.alias(token),
            Kind::Dash if place == Place::BlockEntry => self.sequence(token, Self::unindented_items),
            Kind::BlockSequence if place != Place::Flow => self.sequence(token, Self::block_items),
            Kind::BlockMapping if place != Place::Flow => self.mapping(token, Self::block_entries),
            Kind::OpenBracket => self.sequence(token, Self::flow_items),
            Kind::OpenBrace => self.mapping(token, Self::flow_entries),
            _ if has_properties => self.scalar(Span::default(), tag.unwrap_or(Tag::None), token.line),
            _ => Err(fault(token, "did not find expected node content")),
        }
    }

    /// Reads a node, or supplies an empty one if the next token is one of `followers`.
    fn node_unless(&mut self, followers: &[Kind], place: Place) -> Result<(), Error> {
        if followers.contains(&self.scanner.peek()?.kind) { self.empty() } else { self.node(place) }
    }

    /// Reads the colon and value after a key. Both may be left out.
    fn value_unless(&mut self, followers: &[Kind], place: Place) -> Result<(), Error> {
        if self.take(Kind::Colon)?.is_some() { self.node_unless(followers, place) } else { self.empty() }
    }

    fn block_items(&mut self) -> Result<(), Error> {
        self.scanner.advance();
        while self.take(Kind::Dash)?.is_some() {
            self.node_unless(&[Kind::Dash, Kind::BlockEnd], Place::Block)?;
        }
        self.expect(Kind::BlockEnd, "did not find expected '-' indicator")
    }

    fn unindented_items(&mut self) -> Result<(), Error> {
        while self.take(Kind::Dash)?.is_some() {
            self.node_unless(&[Kind::Dash, Kind::Key, Kind::Colon, Kind::BlockEnd], Place::Block)?;
        }
        Ok(())
    }

    fn block_entries(&mut self) -> Result<(), Error> {
        const FOLLOWERS: &[Kind] = &[Kind::Key, Kind::Colon, Kind::BlockEnd];
        self.scanner.advance();
        while self.take(Kind::Key)?.is_some() {
            self.node_unless(FOLLOWERS, Place::BlockEntry)?;
            self.value_unless(FOLLOWERS, Place::BlockEntry)?;
        }
        self.expect(Kind::BlockEnd, "did not find expected key")
    }

    fn flow_items(&mut self) -> Result<(), Error> {
        self.comma_separated(Kind::CloseBracket, "did not find expected ',' or ']'", |parser| {
            let Some(key) = parser.take(Kind::Key)? else { return parser.node(Place::Flow) };
            parser.mapping(key, |parser| {
                if matches!(parser.scanner.peek()?.kind, Kind::Colon | Kind::Comma | Kind::CloseBracket) {
                    // go-yaml swallows the token after an empty key, which makes `[? ]` an error.
                    parser.scanner.advance();
                    parser.empty()?;
                } else {
                    parser.node(Place::Flow)?;
                }
                parser.value_unless(&[Kind::Comma, Kind::CloseBracket], Place::Flow)
            })
        })
    }

    fn flow_entries(&mut self) -> Result<(), Error> {
        self.comma_separated(Kind::CloseBrace, "did not find expected ',' or '}'", |parser| {
            if parser.take(Kind::Key)?.is_some() {
                parser.node_unless(&[Kind::Colon, Kind::Comma, Kind::CloseBrace], Place::Flow)?;
                parser.value_unless(&[Kind::Comma, Kind::CloseBrace], Place::Flow)
            } else {
                parser.node(Place::Flow)?;
                parser.empty()
            }
        })
    }

    fn comma_separated(&mut self, close: Kind, unclosed: &'static str, item: Step<'a>) -> Result<(), Error> {
        self.scanner.advance();
        while self.scanner.peek()?.kind != close {
            item(self)?;
            if self.take(Kind::Comma)?.is_none() {
                break;
            }
        }
        self.expect(close, unclosed)
    }

    fn sequence(&mut self, start: Token, items: Step<'a>) -> Result<(), Error> {
        self.collection(start, NODE_WEIGHT, items, |end| Shape::Sequence { end })
    }

    fn mapping(&mut self, start: Token, entries: Step<'a>) -> Result<(), Error> {
        self.collection(start, MAPPING_WEIGHT, entries, |end| Shape::Mapping { end })
    }

    fn collection(
        &mut self,
        start: Token,
        weight: usize,
        fill: Step<'a>,
        shape: fn(u32) -> Shape,
    ) -> Result<(), Error> {
        let index = self.slots.len();
        self.push(shape(0), start.line, weight, 1)?;
        self.depth += 1;
        fill(self)?;
        self.depth -= 1;
        self.slots[index].shape = shape(self.slots.len() as u32);
        Ok(())
    }

    fn alias(&mut self, token: Token) -> Result<(), Error> {
        self.scanner.advance();
        let name = self.source_of(token);
        let problem = match self.anchors.get(name) {
            Some(&Anchor::Closed { slot, weight, height }) => {
                return self.push(Shape::Alias { target: slot }, token.line, weight, height);
            }
            Some(Anchor::Open { .. }) => Problem::RecursiveAnchor(name.to_owned()),
            None => Problem::UnknownAnchor(name.to_owned()),
        };
        Err(Error::new(token.line as usize, problem))
    }

    fn scalar(&mut self, text: Span, tag: Tag, line: u32) -> Result<(), Error> {
        self.push(Shape::Scalar { text, tag }, line, NODE_WEIGHT + text.len(), 0)
    }

    fn empty(&mut self) -> Result<(), Error> {
        self.scalar(Span::default(), Tag::None, self.slots.last().map_or(1, |slot| slot.line))
    }

    fn push(&mut self, shape: Shape, line: u32, weight: usize, height: usize) -> Result<(), Error> {
        self.weight += weight;
        self.deepest = self.deepest.max(self.depth + height);
        if self.deepest > MAX_DEPTH {
            return Err(Error::new(line as usize, Problem::TooDeep));
        }
        if self.weight > MAX_WEIGHT {
            return Err(Error::new(line as usize, Problem::TooLarge));
        }
        if self.slots.len() == self.slots.capacity() || self.size_besides_slots() > self.reserved_besides_slots {
            self.grow(line)?;
        }
        self.slots.push(Slot { shape, line });
        Ok(())
    }

    fn size_besides_slots(&self) -> usize {
        self.scanner.cursor.cooked.capacity() + self.anchors.capacity() * size_of::<(&str, Anchor)>()
    }

    #[cold]
    fn grow(&mut self, line: u32) -> Result<(), Error> {
        let capacity = match self.slots.len() {
            0 => (self.scanner.cursor.source.len() / 16).clamp(4, 4096),
            len if len == self.slots.capacity() => len + len / 2,
            _ => self.slots.capacity(),
        };
        self.reserved_besides_slots = self.size_besides_slots();
        if !(self.reserve)(capacity * size_of::<Slot>() + self.reserved_besides_slots) {
            return Err(Error::new(line as usize, Problem::OutOfMemory));
        }
        self.slots.reserve_exact(capacity - self.slots.len());
        Ok(())
    }

    fn tag(&self, token: Token) -> Result<Tag, Error> {
        let text = self.source_of(token);
        if let Some(uri) = text.strip_prefix("!<") {
            return Ok(Tag::from_uri(uri.trim_end_matches('>')));
        }
        let named = text[1..].split_once('!').filter(|(name, _)| name.bytes().all(is_name_byte));
        let (handle, suffix) = text.split_at(named.map_or(1, |(name, _)| name.len() + 2));
        let prefix = match (self.handles.get(handle), handle) {
            (Some(prefix), _) => prefix,
            (None, "!") => "!",
            (None, "!!") => Tag::PREFIX,
            (None, _) => return Err(fault(token, "found undefined tag handle")),
        };
        Ok(Tag::from_uri(&format!("{prefix}{suffix}")))
    }

    fn take(&mut self, kind: Kind) -> Result<Option<Token>, Error> {
        let token = self.scanner.peek()?;
        Ok((token.kind == kind).then(|| {
            self.scanner.advance();
            token
        }))
    }

    fn expect(&mut self, kind: Kind, missing: &'static str) -> Result<(), Error> {
        match self.take(kind)? {
            Some(_) => Ok(()),
            None => Err(fault(self.scanner.peek()?, missing)),
        }
    }

    fn source_of(&self, token: Token) -> &'a str {
        token.text.of(self.scanner.cursor.source, "")
    }
}

type Step<'a> = fn(&mut Parser<'a>) -> Result<(), Error>;

fn fault(token: Token, problem: &'static str) -> Error {
    Error::new(token.line as usize, Problem::Grammar(problem))
}
