//! Parses text, control structures and definitions.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::lexer::{Keyword, Kind, Lexer, Token};
use super::scope::Scope;
use super::{Arena, Arm, Block, Choice, Invocation, Loop, Node, Parsed, Source, Tree, literal, syntax_error};
use crate::budget::MAX_SYNTAX_DEPTH;
use crate::{Budget, Error, Frame, Functions, Str, utf8};

/// A generous estimate of what one token adds to a tree.
const BYTES_PER_TOKEN: usize = 96;

/// The templates of one text.
#[derive(Debug)]
pub(crate) struct Forest {
    /// The one that is named after the text. It is in `by_name` too.
    pub main: Arc<Tree>,
    pub by_name: HashMap<Str, Arc<Tree>>,
    /// About how many bytes the trees take.
    pub weight: usize,
}

pub(crate) fn parse(name: &str, text: Str, functions: &Functions, budget: &Budget) -> Result<Forest, Error> {
    if u32::try_from(text.len()).is_err() {
        return Err(Error::limit("a template is larger than 4 GiB"));
    }
    let mut parser = Parser {
        name,
        text: &text,
        functions,
        budget,
        lexer: Lexer::new(&text),
        peeked: None,
        scope: Scope::new(),
        depth: 0,
        in_range: false,
        arena: Arena::default(),
        definitions: HashMap::default(),
        weight: 0,
    };
    if let Err(error) = parser.file() {
        let frame = Frame::locate(name, &text, parser.lexer.token_start);
        return Err(error.at(Frame { column: None, ..frame }));
    }
    let Parser { mut arena, definitions, weight, .. } = parser;
    arena.shrink_to_fit();
    let source = Arc::new(Source { name: name.to_owned(), text, arena });
    let trees = definitions.into_iter().map(|(name, Definition { body, slots, is_blank })| {
        (name.clone(), Arc::new(Tree { name, source: Arc::clone(&source), body, slots, is_blank }))
    });
    let by_name: HashMap<Str, _> = trees.collect();
    Ok(Forest { main: Arc::clone(&by_name[name.as_bytes()]), by_name, weight })
}

/// A [`Tree`] whose source is still being parsed.
struct Definition {
    body: Block,
    slots: usize,
    is_blank: bool,
}

pub(super) struct Parser<'a> {
    name: &'a str,
    pub text: &'a [u8],
    pub functions: &'a Functions,
    pub budget: &'a Budget,
    pub lexer: Lexer<'a>,
    pub peeked: Option<Token>,
    pub scope: Scope<'a>,
    depth: usize,
    in_range: bool,
    pub arena: Arena,
    definitions: HashMap<Str, Definition>,
    weight: usize,
}

/// What ended a block.
#[derive(Clone, Copy, PartialEq)]
enum Terminator {
    End,
    Else,
    EndOfText,
}

impl Terminator {
    fn describe(self) -> &'static str {
        match self {
            Terminator::End => "{{end}}",
            Terminator::Else => "{{else}}",
            Terminator::EndOfText => "EOF",
        }
    }
}

impl Parser<'_> {
    #[inline(always)]
    pub fn peek(&mut self) -> Parsed<Token> {
        match self.peeked {
            Some(token) => Ok(token),
            None => self.lex(),
        }
    }

    /// Kept apart, since most calls of `peek` find the token there.
    #[inline(never)]
    fn lex(&mut self) -> Parsed<Token> {
        let token = self.lexer.next().map_err(|error| self.with_action_start(error))?;
        self.weight += BYTES_PER_TOKEN;
        self.budget.spend(2)?;
        self.budget.reserve(self.weight)?;
        self.peeked = Some(token);
        Ok(token)
    }

    pub fn next(&mut self) -> Parsed<Token> {
        let token = self.peek()?;
        self.peeked = None;
        Ok(token)
    }

    pub fn eat(&mut self, kind: Kind) -> Parsed<bool> {
        self.peek()?;
        Ok(self.peeked.take_if(|token| token.kind == kind).is_some())
    }

    fn expect(&mut self, kind: Kind, context: &str) -> Parsed<Token> {
        let token = self.next()?;
        if token.kind == kind { Ok(token) } else { Err(self.unexpected(token, context)) }
    }

    pub fn unexpected(&self, token: Token, context: &str) -> Error {
        syntax_error(format!("unexpected {} in {context}", token.describe(self.text)))
    }

    /// Adds to a lexer's error where the action began, if that was on another line.
    fn with_action_start(&self, error: Error) -> Error {
        let line = |offset| Frame::locate("", self.text, offset).line;
        match self.lexer.action_start.map(line) {
            Some(start) if start != line(self.lexer.token_start) => {
                let place = if error.message().ends_with(" action") { "" } else { " in action" };
                syntax_error(format!("{}{place} started at {}:{start}", error.message(), self.name))
            }
            _ => error,
        }
    }

    /// Parses something one level deeper.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_SYNTAX_DEPTH {
            return Err(Error::limit(format!("blocks and parentheses nest more than {MAX_SYNTAX_DEPTH} levels deep")));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn file(&mut self) -> Parsed<()> {
        match self.nodes()? {
            (body, Terminator::EndOfText) => self.define(self.name.into(), body),
            (_, other) => Err(syntax_error(format!("unexpected {}", other.describe()))),
        }
    }

    /// Records a template, unless it is blank and another has its name.
    fn define(&mut self, name: Str, body: Block) -> Parsed<()> {
        let is_space =
            |node: &Node| matches!(node, Node::Text(span) if utf8::chars(span.of(self.text)).all(char::is_whitespace));
        let is_blank = self.arena[body].iter().all(is_space);
        match self.definitions.get(&name) {
            Some(earlier) if !earlier.is_blank && is_blank => return Ok(()),
            Some(earlier) if !earlier.is_blank => {
                return Err(syntax_error(format!("template: multiple definition of template {name:?}")));
            }
            _ => {}
        }
        self.definitions.insert(name, Definition { body, slots: self.scope.slots(), is_blank });
        Ok(())
    }

    fn nodes(&mut self) -> Parsed<(Block, Terminator)> {
        let mut nodes = SmallVec::<[Node; 16]>::new();
        let terminator = loop {
            let token = self.next()?;
            match token.kind {
                Kind::End => break Terminator::EndOfText,
                Kind::Text => nodes.push(Node::Text(token.span)),
                _ if self.eat(Kind::Keyword(Keyword::End))? => {
                    self.expect(Kind::Close, "end")?;
                    break Terminator::End;
                }
                _ if self.eat(Kind::Keyword(Keyword::Else))? => {
                    if !matches!(self.peek()?.kind, Kind::Keyword(Keyword::If | Keyword::With)) {
                        self.expect(Kind::Close, "else")?;
                    }
                    break Terminator::Else;
                }
                _ if self.depth == 0 && self.eat(Kind::Keyword(Keyword::Define))? => {
                    let (name, _) = self.template_name("define clause")?;
                    self.expect(Kind::Close, "define clause")?;
                    self.definition(name, "define clause")?;
                }
                _ => nodes.push(self.action()?),
            }
        };
        Ok((self.arena.add_all(&mut nodes), terminator))
    }

    /// The nodes up to an `{{end}}` or an `{{else}}`.
    fn block(&mut self) -> Parsed<(Block, Terminator)> {
        // An `else if` that belongs to a `with` or a `range` leaves its `if` here.
        if let Some(token) = self.peeked {
            return Err(self.unexpected(token, "input"));
        }
        match self.nested(Parser::nodes)? {
            (_, Terminator::EndOfText) => Err(syntax_error("unexpected EOF")),
            block => Ok(block),
        }
    }

    fn action(&mut self) -> Parsed<Node> {
        let keyword = match self.peek()?.kind {
            Kind::Keyword(Keyword::Dot | Keyword::Nil | Keyword::Define) => None,
            Kind::Keyword(keyword) => Some(keyword),
            _ => None,
        };
        let Some(keyword) = keyword else { return self.pipeline("command", Kind::Close).map(Node::Action) };
        self.next()?;
        match keyword {
            Keyword::If => self.choice(keyword, "if").map(Node::If),
            Keyword::With => self.choice(keyword, "with").map(Node::With),
            Keyword::Range => self.range(),
            Keyword::Break => self.jump(Node::Break, "{{break}}"),
            Keyword::Continue => self.jump(Node::Continue, "{{continue}}"),
            Keyword::Block => self.inline_definition(),
            _ => self.invocation(),
        }
    }

    fn choice(&mut self, keyword: Keyword, context: &str) -> Parsed<Choice> {
        let outside = self.scope.len();
        let mut arms = SmallVec::<[Arm; 2]>::new();
        let otherwise = loop {
            let condition = self.pipeline(context, Kind::Close)?;
            let inside = self.scope.len();
            let (body, terminator) = self.block()?;
            self.scope.unbind(inside);
            arms.push(Arm { condition, body });
            if self.peeked.take_if(|token| token.kind == Kind::Keyword(keyword)).is_none() {
                break self.otherwise(terminator)?;
            }
        };
        self.scope.forget(outside);
        Ok(Choice { arms: self.arena.add_all(&mut arms), otherwise })
    }

    fn range(&mut self) -> Parsed<Node> {
        let outside = self.scope.len();
        let pipeline = self.pipeline("range", Kind::Close)?;
        let inside = self.scope.len();
        let was_in_range = std::mem::replace(&mut self.in_range, true);
        let (body, terminator) = self.block()?;
        self.in_range = was_in_range;
        self.scope.unbind(inside);
        let otherwise = self.otherwise(terminator)?;
        self.scope.forget(outside);
        Ok(Node::Range(Box::new(Loop { pipeline, body, otherwise })))
    }

    fn otherwise(&mut self, terminator: Terminator) -> Parsed<Block> {
        if terminator == Terminator::End {
            return Ok(Block::EMPTY);
        }
        match self.block()? {
            (body, Terminator::End) => Ok(body),
            (_, other) => Err(syntax_error(format!("expected end; found {}", other.describe()))),
        }
    }

    fn jump(&mut self, node: Node, action: &str) -> Parsed<Node> {
        self.expect(Kind::Close, action)?;
        if self.in_range { Ok(node) } else { Err(syntax_error(format!("{action} outside {{{{range}}}}"))) }
    }

    fn template_name(&mut self, context: &str) -> Parsed<(Str, u32)> {
        let token = self.expect(Kind::String, context)?;
        Ok((literal::string(token.span.of(self.text))?, token.span.start))
    }

    fn invocation(&mut self) -> Parsed<Node> {
        let (name, position) = self.template_name("template clause")?;
        let argument = if self.eat(Kind::Close)? { None } else { Some(self.pipeline("template clause", Kind::Close)?) };
        Ok(Node::Template(Box::new(Invocation { position, name, argument })))
    }

    fn inline_definition(&mut self) -> Parsed<Node> {
        let (name, position) = self.template_name("block clause")?;
        let argument = Some(self.pipeline("block clause", Kind::Close)?);
        self.definition(name.clone(), "block clause")?;
        Ok(Node::Template(Box::new(Invocation { position, name, argument })))
    }

    fn definition(&mut self, name: Str, context: &str) -> Parsed<()> {
        let outer = (std::mem::replace(&mut self.scope, Scope::new()), std::mem::take(&mut self.in_range));
        match self.block()? {
            (body, Terminator::End) => self.define(name, body)?,
            (_, other) => return Err(syntax_error(format!("unexpected {} in {context}", other.describe()))),
        }
        (self.scope, self.in_range) = outer;
        Ok(())
    }
}
