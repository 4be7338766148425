//! Runs text, actions and control structures.

use super::{Evaluator, Operand, Scope};
use crate::syntax::{Arm, Block, Choice, Invocation, Loop, Node, Pipeline, Place};
use crate::{Element, Error, Value, fmt};

/// How a block ended.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flow {
    Next,
    Break,
    Continue,
}

impl Evaluator<'_> {
    pub(super) fn block(&mut self, scope: Scope<'_>, block: Block) -> Result<Flow, Error> {
        self.check_depth()?;
        self.depth += 1;
        let flow = self.nodes(scope, &scope.source.arena[block]);
        self.depth -= 1;
        flow
    }

    fn nodes(&mut self, scope: Scope<'_>, nodes: &[Node]) -> Result<Flow, Error> {
        for node in nodes {
            let flow = match node {
                Node::Text(span) => {
                    self.write(span.of(&scope.source.text)).map_err(|error| scope.blame(Place::Text(*span), error))?;
                    Flow::Next
                }
                Node::Action(pipeline) => self.action(scope, pipeline).map(|()| Flow::Next)?,
                Node::If(choice) => self.choice(scope, choice, false)?,
                Node::With(choice) => self.choice(scope, choice, true)?,
                Node::Range(range) => self.range(scope, range)?,
                Node::Template(invocation) => self.invocation(scope, invocation).map(|()| Flow::Next)?,
                Node::Break => Flow::Break,
                Node::Continue => Flow::Continue,
            };
            if flow != Flow::Next {
                return Ok(flow);
            }
        }
        Ok(Flow::Next)
    }

    fn action(&mut self, scope: Scope<'_>, pipeline: &Pipeline) -> Result<(), Error> {
        let written = match self.pipeline(scope, pipeline)? {
            _ if !pipeline.targets.is_empty() => return Ok(()),
            Value::String(text) => self.write(&text),
            other => fmt::action_text(&other, &self.budget).and_then(|text| self.write(&text)),
        };
        written.map_err(|error| scope.blame(Place::Action(pipeline), error))
    }

    fn choice(&mut self, scope: Scope<'_>, choice: &Choice, sets_dot: bool) -> Result<Flow, Error> {
        for Arm { condition, body } in &scope.source.arena[choice.arms] {
            let value = self.pipeline(scope, condition)?;
            if value.is_true() {
                let value = value.into();
                return self.block(if sets_dot { Scope { dot: &value, ..scope } } else { scope }, *body);
            }
        }
        self.block(scope, choice.otherwise)
    }

    // Out of line, so that its large frame is no part of every level of recursion.
    #[inline(never)]
    fn range(&mut self, scope: Scope<'_>, range: &Loop) -> Result<Flow, Error> {
        let subject = self.pipeline(scope, &range.pipeline)?;
        let position = |index: usize| Value::Int(index as i64);
        let ran = match &subject {
            Value::Nil => false,
            Value::List(list) => {
                let boxed = list.ty().element == Element::Any;
                self.iterate(
                    scope,
                    range,
                    boxed,
                    &mut list.iter().enumerate().map(|(i, item)| (position(i), item.clone())),
                )?
            }
            Value::Map(map) => {
                let boxed = map.ty().element == Element::Any;
                self.iterate(
                    scope,
                    range,
                    boxed,
                    &mut map.entries().iter().map(|(key, item)| (key.into(), item.clone())),
                )?
            }
            Value::Bytes(bytes) => {
                let mut items = bytes.iter().enumerate().map(|(i, byte)| (position(i), Value::Uint8(*byte)));
                self.iterate(scope, range, false, &mut items)?
            }
            _ => match subject.as_integer() {
                Some(count) if range.pipeline.targets.len() < 2 => {
                    self.iterate(scope, range, false, &mut (0..count).map(|n| (Value::Nil, same_type(&subject, n))))?
                }
                _ => {
                    let culprit = range.pipeline.last_evaluated(&scope.source.arena);
                    return Err(scope.blame(Place::Expr(culprit), self.not_iterable(&subject)));
                }
            },
        };
        if ran {
            return Ok(Flow::Next);
        }
        // As in Go, a `break` in the `else` of an inner loop ends only that loop, but a `continue` reaches the outer.
        self.block(scope, range.otherwise).map(|flow| if flow == Flow::Break { Flow::Next } else { flow })
    }

    #[cold]
    fn not_iterable(&self, subject: &Value) -> Error {
        match (fmt::to_str(subject, &self.budget), subject.as_integer()) {
            (Ok(text), Some(_)) => Error::new(format!("can't use {text} to iterate over more than one variable")),
            (Ok(text), None) => Error::new(format!("range can't iterate over {text}")),
            (Err(error), _) => error,
        }
    }

    /// Runs the body of a loop for each key and element, and says whether there were any.
    fn iterate(
        &mut self,
        scope: Scope<'_>,
        range: &Loop,
        boxed: bool,
        items: &mut dyn Iterator<Item = (Value, Value)>,
    ) -> Result<bool, Error> {
        let mut ran = false;
        for (key, value) in items {
            ran = true;
            let charged = self.budget.spend(1).and_then(|()| self.budget.reserve(0));
            charged.map_err(|error| scope.blame(Place::Action(&range.pipeline), error))?;
            self.stack.loops.push(if matches!(key, Value::String(_)) { key.clone() } else { value.clone() });
            let element = Operand { value, boxed };
            let mut slots = scope.source.arena[range.pipeline.targets].iter().rev().filter_map(|target| target.slot);
            if let Some(slot) = slots.next() {
                *self.variable(scope, slot) = element.clone();
            }
            if let Some(slot) = slots.next() {
                *self.variable(scope, slot) = key.into();
            }
            let flow = self.block(Scope { dot: &element, ..scope }, range.body);
            self.stack.loops.pop();
            if flow? == Flow::Break {
                break;
            }
        }
        Ok(ran)
    }

    #[inline(never)]
    fn invocation(&mut self, scope: Scope<'_>, invocation: &Invocation) -> Result<(), Error> {
        let place = Place::Invocation(invocation);
        let Some(tree) = self.find(&invocation.name) else {
            return Err(scope.blame(place, Error::new(format!("template {:?} not defined", invocation.name))));
        };
        self.budget.spend_bytes(invocation.name.len()).map_err(|error| scope.blame(place, error))?;
        let dot = match &invocation.argument {
            Some(argument) => self.pipeline(scope, argument)?,
            None => Value::Nil,
        };
        self.stack.move_to(invocation.position);
        self.run(&tree, dot.into()).map_err(|error| {
            let has_place = error.frames().next().is_some();
            if has_place { error.through(scope.tree.frame(place)) } else { scope.blame(place, error) }
        })
    }
}

/// `number`, which is less than `model`, with the same integer type.
fn same_type(model: &Value, number: i128) -> Value {
    match model {
        Value::Int(_) => Value::Int(number as i64),
        Value::Uint8(_) => Value::Uint8(number as u8),
        Value::Uint64(_) => Value::Uint64(number as u64),
        _ => Value::Int64(number as i64),
    }
}
