//! Checks arguments against a signature, and calls functions and methods.

use smallvec::SmallVec;

use super::{Evaluator, Operand, Scope};
use crate::function::Body;
use crate::syntax::{Expr, ExprKind, Place};
use crate::value::meter::Charge;
use crate::{Args, Element, Error, Function, Map, Param, Type, Value};

/// A call as it is written, and the value that is piped into it.
pub(super) struct Call<'a> {
    pub callee: &'a Expr,
    pub args: &'a [Expr],
    pub piped: Option<Value>,
}

impl Call<'_> {
    pub fn has_arguments(&self) -> bool {
        !self.args.is_empty() || self.piped.is_some()
    }
}

impl Evaluator<'_> {
    /// `place` is what gets the blame if the function itself fails.
    pub(super) fn call(
        &mut self,
        scope: Scope<'_>,
        function: &'static Function,
        receiver: Option<Value>,
        call: Call<'_>,
        place: Place<'_>,
    ) -> Result<Value, Error> {
        let count = call.args.len() + usize::from(call.piped.is_some());
        if count < function.params.len() || (count > function.params.len() && function.rest.is_none()) {
            return Err(wrong_count(scope, function, &call));
        }
        if let Body::StopAt(truth) = function.body {
            return self.first_with_truth(scope, call, truth);
        }
        let param = |index: usize| function.params.get(index).copied().or(function.rest).unwrap_or(Param::Any);
        let mut values = SmallVec::<[Value; 4]>::with_capacity(count + usize::from(receiver.is_some()));
        let _charge = values.spilled().then(|| Charge::new(count * size_of::<Value>()));
        values.extend(receiver);
        for (index, arg) in call.args.iter().enumerate() {
            values.push(self.argument(scope, arg, param(index))?);
        }
        if let Some(piped) = call.piped {
            let culprit = call.args.last().unwrap_or(call.callee);
            values.push(convert(piped.into(), param(count - 1)).map_err(|error| scope.blame_result(culprit, error))?);
        }
        self.stack.move_to(call.callee.position);
        self.invoke(function, Args(&values)).map_err(|error| failed_call(scope, function, place, error))
    }

    fn invoke(&mut self, function: &Function, args: Args<'_>) -> Result<Value, Error> {
        self.budget.spend(args.len())?;
        self.budget.spend_bytes(args.iter().map(string_len).sum())?;
        let result = match function.body {
            Body::Native(body) => body(self, args)?,
            Body::Hosted | Body::StopAt(_) => self.host.call(function.name(), self, args)?,
        };
        self.budget.spend_bytes(string_len(&result))?;
        self.budget.reserve(0)?;
        Ok(result)
    }

    /// `and` and `or`.
    fn first_with_truth(&mut self, scope: Scope<'_>, call: Call<'_>, truth: bool) -> Result<Value, Error> {
        self.budget.spend(call.args.len()).map_err(|error| scope.blame(Place::Expr(call.callee), error))?;
        let mut last = Value::Nil;
        for arg in call.args {
            last = self.argument(scope, arg, Param::Any)?;
            if last.is_true() == truth {
                return Ok(last);
            }
        }
        Ok(call.piped.unwrap_or(last))
    }

    #[inline]
    fn argument(&mut self, scope: Scope<'_>, expr: &Expr, param: Param) -> Result<Value, Error> {
        let arena = &scope.source.arena;
        Ok(match (&expr.kind, param) {
            (ExprKind::String(text), Param::Any | Param::String) => (&arena[*text]).into(),
            (ExprKind::Bool(truth), Param::Any | Param::Bool) => Value::Bool(*truth),
            (ExprKind::Number(number), Param::Int | Param::Integer(_))
                if let Some(integer) = arena[*number].integer =>
            {
                Value::Int(integer)
            }
            (ExprKind::Number(number), Param::Float) => Value::Float(arena[*number].float),
            (ExprKind::Number(_), Param::Any) => self.expression(scope, expr, None, None)?.value,
            (ExprKind::Nil, _) if let Some(nil) = nil_of(param) => nil,
            (ExprKind::String(_) | ExprKind::Bool(_) | ExprKind::Number(_) | ExprKind::Nil, _) => {
                return Err(wrong_constant(scope, expr, param));
            }
            _ => {
                let operand = self.expression(scope, expr, None, None)?;
                convert(operand, param).map_err(|error| scope.blame_result(expr, error))?
            }
        })
    }
}

fn string_len(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        _ => 0,
    }
}

fn nil_of(param: Param) -> Option<Value> {
    match param {
        Param::Any => Some(Value::Nil),
        Param::Map => Some(Map::nil(&Type::MAP).into()),
        Param::Named(name) if name.starts_with(['*', '[']) => Some(Value::Nil),
        _ => None,
    }
}

#[inline]
fn convert(operand: Operand, param: Param) -> Result<Value, Error> {
    match (&operand.value, param) {
        (_, Param::Any)
        | (Value::String(_), Param::String)
        | (Value::Int(_), Param::Int)
        | (Value::Float(_), Param::Float)
        | (Value::Bool(_), Param::Bool) => Ok(operand.value),
        (Value::Map(map), Param::Map) if map.ty().element == Element::Any => {
            Ok(if map.ty().name == Type::MAP.name { operand.value } else { map.with_type(&Type::MAP).into() })
        }
        (value, Param::Integer(name) | Param::Named(name)) if value.type_name() == name => Ok(operand.value),
        (Value::Nil, _) if !operand.boxed => {
            nil_of(param).ok_or_else(|| Error::new(format_args!("invalid value; expected {}", param.type_name())))
        }
        (value, _) => {
            let found = if value.is_nil() { operand.type_name() } else { value.type_name() };
            Err(Error::new(format_args!("wrong type for value; expected {}; got {found}", param.type_name())))
        }
    }
}

#[cold]
fn failed_call(scope: Scope<'_>, function: &Function, place: Place<'_>, error: Error) -> Error {
    scope.blame(place, error.wrap(format_args!("error calling {}", function.name())))
}

#[cold]
fn wrong_count(scope: Scope<'_>, function: &Function, call: &Call<'_>) -> Error {
    let (qualifier, found) = match function.rest {
        // Go leaves the piped value out of this count.
        Some(_) => ("at least ", call.args.len()),
        None => ("", call.args.len() + usize::from(call.piped.is_some())),
    };
    let (name, wanted) = (function.name(), function.params.len());
    let error = Error::new(format!("wrong number of args for {name}: want {qualifier}{wanted} got {found}"));
    scope.blame_result(call.callee, error)
}

#[cold]
fn wrong_constant(scope: Scope<'_>, expr: &Expr, param: Param) -> Error {
    let (text, type_name) = (scope.tree.text_of(expr), param.type_name());
    let message = match param {
        _ if matches!(expr.kind, ExprKind::Nil) => format!("cannot assign nil to {type_name}"),
        Param::String | Param::Bool => format!("expected {type_name}; found {text}"),
        Param::Integer(name) if name.starts_with("uint") => format!("expected unsigned integer; found {text}"),
        Param::Int | Param::Integer(_) => format!("expected integer; found {text}"),
        Param::Float => format!("expected float; found {text}"),
        Param::Any | Param::Map | Param::Named(_) => format!("can't handle {text} for arg of type {type_name}"),
    };
    scope.blame(Place::Expr(expr), Error::new(message))
}
