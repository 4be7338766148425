//! The syntax tree.

use std::sync::Arc;

use super::{Arena, Id, Ids};
use crate::{Frame, Function, Str};

/// The text that trees were parsed from, and their parts.
#[derive(Debug)]
pub(crate) struct Source {
    pub name: String,
    pub text: Str,
    pub arena: Arena,
}

/// A range of the source.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn of(self, text: &[u8]) -> &[u8] {
        &text[self.start as usize..self.end as usize]
    }
}

/// One template: a file, a `define` or a `block`.
#[derive(Debug)]
pub(crate) struct Tree {
    pub name: Str,
    pub source: Arc<Source>,
    pub body: Block,
    /// How many variables it declares, `$` included.
    pub slots: usize,
    /// Whether it is only white space. Such a template never replaces another of its name.
    pub is_blank: bool,
}

pub(crate) type Block = Ids<Node>;

#[derive(Debug)]
pub(crate) enum Node {
    Text(Span),
    Action(Pipeline),
    If(Choice),
    With(Choice),
    Range(Box<Loop>),
    Template(Box<Invocation>),
    Break,
    Continue,
}

/// An `if` with its `else if`s, or a `with` with its `else with`s.
#[derive(Debug)]
pub(crate) struct Choice {
    pub arms: Ids<Arm>,
    pub otherwise: Block,
}

#[derive(Debug)]
pub(crate) struct Arm {
    pub condition: Pipeline,
    pub body: Block,
}

#[derive(Debug)]
pub(crate) struct Loop {
    pub pipeline: Pipeline,
    pub body: Block,
    pub otherwise: Block,
}

#[derive(Debug)]
pub(crate) struct Invocation {
    pub position: u32,
    pub name: Str,
    pub argument: Option<Pipeline>,
}

#[derive(Debug)]
pub(crate) struct Pipeline {
    pub position: u32,
    /// `=` rather than `:=`.
    pub is_assignment: bool,
    pub targets: Ids<Variable>,
    /// Never empty.
    pub commands: Ids<Command>,
}

#[derive(Debug)]
pub(crate) struct Command {
    pub head: Expr,
    pub args: Ids<Expr>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Variable {
    pub name: Span,
    /// `None` where Go's parser accepts a variable that its evaluator then cannot find.
    pub slot: Option<u32>,
}

#[derive(Debug)]
pub(crate) struct Expr {
    pub span: Span,
    /// Where Go says that it is: for `.a.b`, at the second dot.
    pub position: u32,
    pub kind: ExprKind,
}

#[derive(Debug)]
pub(crate) enum ExprKind {
    Dot,
    Nil,
    Bool(bool),
    Number(Id<Number>),
    String(Id<Str>),
    Function(&'static Function),
    Parenthesized(Id<Pipeline>),
    /// Fields of the dot. Their names are the expression's text.
    Field,
    /// A variable. The names of its fields, if it has any, are the rest of the expression's text.
    Variable(Variable),
    /// Fields of a function's result or of a parenthesized pipeline. Their names start at the expression's position.
    Chain(Id<Expr>),
}

const _: () = assert!(size_of::<Node>() <= 24 && size_of::<Expr>() <= 32);

/// An untyped constant, which becomes whatever a parameter needs if it can.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Number {
    pub integer: Option<i64>,
    pub float: f64,
    /// Whether it is a `float64` where nothing else decides.
    pub looks_like_float: bool,
}

/// What an error points at.
#[derive(Clone, Copy)]
pub(crate) enum Place<'a> {
    Expr(&'a Expr),
    Command(&'a Command),
    Action(&'a Pipeline),
    Invocation(&'a Invocation),
    Text(Span),
}

impl Tree {
    pub fn frame(&self, place: Place<'_>) -> Frame {
        let mut printer = Printer { source: &self.source.text, arena: &self.source.arena, out: Vec::new() };
        let position = printer.place(place);
        Frame::locate(&self.source.name, &self.source.text, position as usize)
            .running(self.name.to_string(), String::from_utf8_lossy(&printer.out).into_owned())
    }

    pub fn text_of(&self, expr: &Expr) -> String {
        self.frame(Place::Expr(expr)).expression
    }
}

impl Pipeline {
    /// The last thing that running this evaluates. Go blames it for whatever goes wrong with the result.
    pub fn last_evaluated<'a>(&self, arena: &'a Arena) -> &'a Expr {
        let command = &arena[self.commands][self.commands.len() - 1];
        arena[command.args].last().unwrap_or(&command.head).last_evaluated(arena)
    }
}

impl Expr {
    pub fn last_evaluated<'a>(&'a self, arena: &'a Arena) -> &'a Expr {
        match self.kind {
            ExprKind::Parenthesized(pipeline) => arena[pipeline].last_evaluated(arena),
            ExprKind::Chain(base) => arena[base].last_evaluated(arena),
            _ => self,
        }
    }
}

/// Prints syntax the way Go's messages quote it: with single spaces, whatever the source had.
struct Printer<'a> {
    source: &'a [u8],
    arena: &'a Arena,
    out: Vec<u8>,
}

impl Printer<'_> {
    /// More than a frame keeps.
    const MAX_LEN: usize = 2 << 10;

    /// Prints a place and returns its position.
    fn place(&mut self, place: Place<'_>) -> u32 {
        match place {
            Place::Expr(expr) => {
                self.expr(expr);
                expr.position
            }
            Place::Command(command) => {
                self.command(command);
                command.head.span.start
            }
            Place::Action(pipeline) => {
                self.write(b"{{");
                self.pipeline(pipeline);
                self.write(b"}}");
                pipeline.position
            }
            Place::Invocation(invocation) => {
                self.write(format!("{{{{template {:?}", invocation.name).as_bytes());
                if let Some(argument) = &invocation.argument {
                    self.write(b" ");
                    self.pipeline(argument);
                }
                self.write(b"}}");
                invocation.position
            }
            Place::Text(span) => {
                self.write(b"text");
                span.start
            }
        }
    }

    fn write(&mut self, text: &[u8]) {
        self.out.extend_from_slice(&text[..text.len().min(Self::MAX_LEN - self.out.len())]);
    }

    fn pipeline(&mut self, pipeline: &Pipeline) {
        for (index, target) in self.arena[pipeline.targets].iter().enumerate() {
            self.write(target.name.of(self.source));
            let operator: &[u8] = if pipeline.is_assignment { b" = " } else { b" := " };
            self.write(if index + 1 < pipeline.targets.len() { b", " } else { operator });
        }
        for (index, command) in self.arena[pipeline.commands].iter().enumerate() {
            self.write(if index > 0 { b" | " } else { b"" });
            self.command(command);
        }
    }

    fn command(&mut self, command: &Command) {
        self.operand(&command.head);
        for arg in &self.arena[command.args] {
            self.write(b" ");
            self.operand(arg);
        }
    }

    fn operand(&mut self, expr: &Expr) {
        let is_parenthesized = matches!(expr.kind, ExprKind::Parenthesized(_));
        self.write(if is_parenthesized { b"(" } else { b"" });
        self.expr(expr);
        self.write(if is_parenthesized { b")" } else { b"" });
    }

    fn expr(&mut self, expr: &Expr) {
        match expr.kind {
            _ if self.out.len() == Self::MAX_LEN => {}
            ExprKind::Parenthesized(pipeline) => self.pipeline(&self.arena[pipeline]),
            ExprKind::Chain(base) => {
                self.operand(&self.arena[base]);
                self.write(Span { start: expr.position, end: expr.span.end }.of(self.source));
            }
            _ => self.write(expr.span.of(self.source)),
        }
    }
}
