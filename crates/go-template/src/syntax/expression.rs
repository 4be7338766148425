//! Parses pipelines and what they are made of.

use smallvec::SmallVec;

use super::lexer::{Keyword, Kind, Token};
use super::parser::Parser;
use super::{Command, Expr, ExprKind, Parsed, Pipeline, Span, Variable, literal, syntax_error};
use crate::strconv;

impl Parser<'_> {
    pub fn pipeline(&mut self, context: &str, end: Kind) -> Parsed<Pipeline> {
        let position = self.peek()?.span.start;
        let (names, is_assignment) = self.targets(context)?;
        let mut commands = SmallVec::<[Command; 4]>::new();
        while !self.eat(end)? {
            commands.push(self.command(context)?);
        }
        if commands.is_empty() {
            return Err(syntax_error(format!("missing value for {context}")));
        }
        if let Some(stage) = commands.iter().skip(1).position(|command| is_constant(&command.head)) {
            return Err(syntax_error(format!("non executable command in pipeline stage {}", stage + 2)));
        }
        let mut targets = SmallVec::<[Variable; 2]>::new();
        for name in names {
            let text = name.of(self.text);
            let slot = if is_assignment { self.slot(text)? } else { Some(self.scope.declare(text)) };
            targets.push(Variable { name, slot });
        }
        let targets = self.arena.add_all(&mut targets);
        Ok(Pipeline { position, is_assignment, targets, commands: self.arena.add_all(&mut commands) })
    }

    fn slot(&self, name: &[u8]) -> Parsed<Option<u32>> {
        self.budget.spend(self.scope.len() / 8)?;
        Ok(self.scope.slot(name))
    }

    /// The variables before a `:=` or a `=`, and whether it is the latter.
    fn targets(&mut self, context: &str) -> Parsed<(SmallVec<[Span; 2]>, bool)> {
        let mut names = SmallVec::new();
        while self.peek()?.kind == Kind::Variable {
            let before = (self.lexer, self.peeked);
            let name = self.next()?.span;
            let Ok(Token { kind: operator @ (Kind::Declare | Kind::Assign | Kind::Comma), .. }) = self.next() else {
                // Go reports an error on the line of the furthest token that it has looked at.
                let furthest = self.lexer.token_start;
                (self.lexer, self.peeked) = before;
                self.lexer.token_start = furthest;
                break;
            };
            names.push(name);
            self.scope.mention(name.of(self.text));
            if operator != Kind::Comma {
                return Ok((names, operator == Kind::Assign));
            }
            if context != "range" || names.len() == 2 {
                return Err(syntax_error(format!("too many declarations in {context}")));
            }
            if !matches!(self.peek()?.kind, Kind::Variable | Kind::Close | Kind::RightParen) {
                return Err(syntax_error("range can only initialize variables"));
            }
        }
        Ok((names, false))
    }

    /// Parses a command and the `|` after it.
    fn command(&mut self, context: &str) -> Parsed<Command> {
        let head = self.operand(context)?;
        let mut args = SmallVec::<[Expr; 6]>::new();
        while !self.eat(Kind::Pipe)? {
            match self.peek()? {
                Token { kind: Kind::Close | Kind::RightParen, .. } => break,
                Token { follows_space: true, .. } => args.push(self.operand("operand")?),
                token => return Err(self.unexpected(token, "operand")),
            }
        }
        Ok(Command { head, args: self.arena.add_all(&mut args) })
    }

    /// Parses a term and the fields after it.
    fn operand(&mut self, context: &str) -> Parsed<Expr> {
        let first = self.next()?;
        let term = self.term(first, context)?;
        let mut span = first.span;
        let mut second_position = None;
        while let Token { kind: Kind::Field, follows_space: false, span: field } = self.peek()? {
            if is_constant(&term) {
                return Err(syntax_error(format!(
                    "unexpected . after term {}",
                    strconv::quote(first.span.of(self.text))
                )));
            }
            self.next()?;
            second_position.get_or_insert(field.start);
            span.end = field.end;
        }
        let Some(position) = second_position else { return Ok(term) };
        let kind = match term.kind {
            ExprKind::Field | ExprKind::Variable(_) => term.kind,
            _ => ExprKind::Chain(self.arena.add(term)),
        };
        Ok(Expr { span, position, kind })
    }

    fn term(&mut self, token: Token, context: &str) -> Parsed<Expr> {
        let text = token.span.of(self.text);
        let mut position = token.span.start;
        let kind = match token.kind {
            Kind::Field => ExprKind::Field,
            Kind::Keyword(Keyword::Dot) => ExprKind::Dot,
            Kind::Keyword(Keyword::Nil) => ExprKind::Nil,
            Kind::Bool => ExprKind::Bool(text == b"true"),
            Kind::Number => ExprKind::Number(self.arena.add(literal::number(text)?)),
            Kind::Char => ExprKind::Number(self.arena.add(literal::character(text)?)),
            Kind::String => ExprKind::String(self.arena.add(literal::string(text)?)),
            Kind::Identifier => match self.functions.get(text) {
                Some(function) => ExprKind::Function(function),
                None => return Err(syntax_error(format!("function {} not defined", strconv::quote(text)))),
            },
            Kind::Variable if self.scope.knows(text) => {
                ExprKind::Variable(Variable { name: token.span, slot: self.slot(text)? })
            }
            Kind::Variable => return Err(syntax_error(format!("undefined variable {}", strconv::quote(text)))),
            Kind::LeftParen => {
                let pipeline = self.nested(|parser| parser.pipeline("parenthesized pipeline", Kind::RightParen))?;
                position = pipeline.position;
                ExprKind::Parenthesized(self.arena.add(pipeline))
            }
            _ => return Err(self.unexpected(token, context)),
        };
        Ok(Expr { span: token.span, position, kind })
    }
}

fn is_constant(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Dot | ExprKind::Nil | ExprKind::Bool(_) | ExprKind::Number(_) | ExprKind::String(_))
}
