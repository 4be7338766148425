//! Evaluates pipelines, fields and variables.

use super::call::Call;
use super::{Evaluator, Operand, Scope};
use crate::syntax::{Command, Expr, ExprKind, Number, Pipeline, Place, Span, Variable};
use crate::{Element, Error, Value};

impl Evaluator<'_> {
    pub(super) fn pipeline(&mut self, scope: Scope<'_>, pipeline: &Pipeline) -> Result<Value, Error> {
        let arena = &scope.source.arena;
        let mut piped = None;
        for command in &arena[pipeline.commands] {
            self.budget.spend(1).map_err(|error| scope.blame(Place::Command(command), error))?;
            piped = Some(self.expression(scope, &command.head, Some(command), piped)?.value);
        }
        let value = piped.unwrap_or_default();
        for target in &arena[pipeline.targets] {
            let slot = slot(scope, target, pipeline.last_evaluated(arena))?;
            *self.variable(scope, slot) = value.clone().into();
        }
        Ok(value)
    }

    pub(super) fn variable(&mut self, scope: Scope<'_>, slot: u32) -> &mut Operand {
        &mut self.variables[scope.first_variable + slot as usize]
    }

    /// Evaluates `expr`, either as the head of `command` or as an argument.
    pub(super) fn expression(
        &mut self,
        scope: Scope<'_>,
        expr: &Expr,
        command: Option<&Command>,
        piped: Option<Value>,
    ) -> Result<Operand, Error> {
        let arena = &scope.source.arena;
        let call = Call { callee: expr, args: command.map_or(&[], |command| &arena[command.args]), piped };
        Ok(match &expr.kind {
            ExprKind::Function(function) => {
                self.call(scope, function, None, call, command.map_or(Place::Expr(expr), Place::Command))?.into()
            }
            ExprKind::Field => return self.fields(scope, scope.dot, expr.span.start, call),
            ExprKind::Variable(variable) if variable.name.end < expr.span.end => {
                let receiver = self.variable(scope, slot(scope, variable, expr)?).clone();
                return self.fields(scope, &receiver, variable.name.end, call);
            }
            ExprKind::Chain(base) => {
                let receiver = self.expression(scope, &arena[*base], None, None)?;
                return self.fields(scope, &receiver, expr.position, call);
            }
            _ if call.has_arguments() => return Err(not_a_function(scope, expr, command)),
            ExprKind::Variable(variable) => self.variable(scope, slot(scope, variable, expr)?).clone(),
            ExprKind::Dot => scope.dot.clone(),
            ExprKind::String(text) => Value::from(&arena[*text]).into(),
            ExprKind::Bool(truth) => Value::Bool(*truth).into(),
            ExprKind::Number(number) => match arena[*number] {
                Number { looks_like_float: true, float, .. } => Value::Float(float).into(),
                Number { integer: Some(integer), .. } => Value::Int(integer).into(),
                _ => return Err(overflow(scope, expr)),
            },
            ExprKind::Nil => return Err(scope.blame(Place::Expr(expr), Error::new("nil is not a command"))),
            ExprKind::Parenthesized(pipeline) => {
                self.check_depth().map_err(|error| scope.blame(Place::Expr(expr), error))?;
                self.depth += 1;
                let value = self.pipeline(scope, &arena[*pipeline]);
                self.depth -= 1;
                value?.into()
            }
        })
    }

    /// Follows the `.a.b.c` between `start` and the end of the callee. Only the last can take arguments.
    fn fields(&mut self, scope: Scope<'_>, receiver: &Operand, start: u32, call: Call<'_>) -> Result<Operand, Error> {
        let callee = call.callee;
        let mut names = Span { start: start + 1, end: callee.span.end }.of(&scope.source.text);
        let mut reached = None;
        loop {
            let len = names.iter().position(|&byte| byte == b'.').unwrap_or(names.len());
            // Reading a field of a lazy map builds the map, so even a template that calls no function can take memory.
            let charged = self.budget.spend_bytes(len).and_then(|()| self.budget.reserve(0));
            charged.map_err(|error| scope.blame(Place::Expr(callee), error))?;
            let receiver = reached.as_ref().unwrap_or(receiver);
            let Some(rest) = names.get(len + 1..) else { return self.field(scope, receiver, names, call) };
            reached = Some(self.field(scope, receiver, &names[..len], Call { callee, args: &[], piped: None })?);
            names = rest;
        }
    }

    #[inline]
    fn field(&mut self, scope: Scope<'_>, receiver: &Operand, name: &[u8], call: Call<'_>) -> Result<Operand, Error> {
        if let Some(method) = receiver.value.method(name) {
            let place = Place::Expr(call.callee);
            return self.call(scope, method, Some(receiver.value.clone()), call, place).map(Operand::from);
        }
        match &receiver.value {
            Value::Map(map) if !call.has_arguments() => {
                let element = map.ty().element;
                let value = map.field(name).unwrap_or_else(|| element.zero());
                return Ok(Operand { value, boxed: element == Element::Any });
            }
            Value::Object(object) if !call.has_arguments() => {
                if let Some(value) = str::from_utf8(name).ok().and_then(|name| object.field(name)) {
                    return Ok(value.into());
                }
            }
            Value::Nil if !receiver.boxed => return Ok(Operand::default()),
            _ => {}
        }
        Err(no_such_field(scope, receiver, name, call.callee))
    }
}

fn slot(scope: Scope<'_>, variable: &Variable, culprit: &Expr) -> Result<u32, Error> {
    variable.slot.ok_or_else(|| {
        let name = String::from_utf8_lossy(variable.name.of(&scope.source.text));
        scope.blame(Place::Expr(culprit), Error::new(format!("undefined variable: {name}")))
    })
}

#[cold]
fn not_a_function(scope: Scope<'_>, expr: &Expr, command: Option<&Command>) -> Error {
    let error = Error::new(format!("can't give argument to non-function {}", scope.tree.text_of(expr)));
    let command = command.filter(|_| matches!(expr.kind, ExprKind::Parenthesized(_)));
    scope.blame(command.map_or(Place::Expr(expr), Place::Command), error)
}

#[cold]
fn overflow(scope: Scope<'_>, expr: &Expr) -> Error {
    scope.blame(Place::Expr(expr), Error::new(format!("{} overflows int", scope.tree.text_of(expr))))
}

#[cold]
fn no_such_field(scope: Scope<'_>, receiver: &Operand, name: &[u8], expr: &Expr) -> Error {
    let name = String::from_utf8_lossy(name);
    let type_name = receiver.type_name();
    let message = match &receiver.value {
        Value::Nil => format!("nil pointer evaluating {type_name}.{name}"),
        Value::Map(_) => format!("{name} is not a method but has arguments"),
        Value::Object(object) if object.field(&name).is_some() => {
            format!("{name} has arguments but cannot be invoked as function")
        }
        _ => format!("can't evaluate field {name} in type {type_name}"),
    };
    scope.blame_result(expr, Error::new(message))
}
