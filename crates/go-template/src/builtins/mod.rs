//! The functions that every Go template has.

mod compare;
mod escape;

use crate::{Args, Error, Evaluator, Function, List, Param, Value, fmt};

const ONE: &[Param] = &[Param::Any];
const TWO: &[Param] = &[Param::Any, Param::Any];

pub(crate) static FUNCTIONS: &[Function] = &[
    Function::stopping_at("and", false),
    Function::stopping_at("or", true),
    Function::variadic("index", ONE, Param::Any, index),
    Function::new("not", ONE, |_, args| Ok((!args[0].is_true()).into())),
    Function::new("len", ONE, len),
    Function::variadic("slice", ONE, Param::Any, slice),
    Function::variadic("call", ONE, Param::Any, call),
    Function::variadic("print", &[], Param::Any, |ev, args| Ok(fmt::sprint(&args, ev.budget())?.into())),
    Function::variadic("println", &[], Param::Any, |ev, args| Ok(fmt::sprintln(&args, ev.budget())?.into())),
    Function::variadic("printf", &[Param::String], Param::Any, |ev, args| {
        Ok(fmt::sprintf(args.str(0), &args[1..], ev.budget())?.into())
    }),
    Function::variadic("html", &[], Param::Any, |ev, args| escape::apply(escape::html, &args, ev.budget())),
    Function::variadic("js", &[], Param::Any, |ev, args| escape::apply(escape::js, &args, ev.budget())),
    Function::variadic("urlquery", &[], Param::Any, |ev, args| escape::apply(escape::query, &args, ev.budget())),
    Function::variadic("eq", ONE, Param::Any, |ev, args| Ok(compare::equals_any(&args, ev.budget())?.into())),
    Function::new("ne", TWO, |ev, args| Ok((!compare::equals_any(&args, ev.budget())?).into())),
    Function::new("lt", TWO, |_, args| Ok(compare::order(&args[0], &args[1])?.is_some_and(|o| o.is_lt()).into())),
    Function::new("le", TWO, |_, args| Ok(compare::order(&args[0], &args[1])?.is_some_and(|o| o.is_le()).into())),
    // Go defines these two as negations, so they are true of NaN.
    Function::new("gt", TWO, |_, args| Ok(compare::order(&args[0], &args[1])?.is_none_or(|o| o.is_gt()).into())),
    Function::new("ge", TWO, |_, args| Ok(compare::order(&args[0], &args[1])?.is_none_or(|o| o.is_ge()).into())),
];

fn length(value: &Value) -> Option<usize> {
    match value {
        Value::String(text) => Some(text.len()),
        Value::Bytes(bytes) => Some(bytes.len()),
        Value::List(list) => Some(list.len()),
        Value::Map(map) => Some(map.len()),
        _ => None,
    }
}

fn len(_: &mut Evaluator<'_>, args: Args<'_>) -> Result<Value, Error> {
    match length(&args[0]) {
        Some(len) => Ok(Value::Int(len as i64)),
        None if args[0].is_nil() => Err(Error::new("len of nil pointer")),
        None => Err(Error::new(format!("len of type {}", args[0].type_name().trim_start_matches('*')))),
    }
}

/// A position from 0 to `len`, inclusive.
fn position(index: &Value, len: usize) -> Result<usize, Error> {
    let number = index.as_integer().ok_or_else(|| match index {
        Value::Nil => Error::new("cannot index slice/array with nil"),
        _ => Error::new(format!("cannot index slice/array with type {}", index.type_name())),
    })?;
    let position = usize::try_from(number).ok().filter(|&position| position <= len);
    position.ok_or_else(|| Error::new(format!("index out of range: {number}")))
}

fn element<'a, T>(items: &'a [T], index: &Value, kind: &str) -> Result<&'a T, Error> {
    items.get(position(index, items.len())?).ok_or_else(|| Error::new(format!("reflect: {kind} index out of range")))
}

fn index(_: &mut Evaluator<'_>, args: Args<'_>) -> Result<Value, Error> {
    if args[0].is_nil() {
        return Err(Error::new("index of untyped nil"));
    }
    args[1..].iter().try_fold(args[0].clone(), |item, index| match (&item, index) {
        (Value::Nil, _) => Err(Error::new("index of nil pointer")),
        (Value::String(text), _) => Ok(Value::Uint8(*element(text, index, "string")?)),
        (Value::Bytes(bytes), _) => Ok(Value::Uint8(*element(bytes, index, "slice")?)),
        (Value::List(list), _) => element(list, index, "slice").cloned(),
        (Value::Map(map), Value::String(key)) => Ok(map.field(key).unwrap_or_else(|| map.ty().element.zero())),
        (Value::Map(_), Value::Nil) => Err(Error::new("value is nil; should be of type string")),
        (Value::Map(_), _) => Err(Error::new(format!("value has type {}; should be string", index.type_name()))),
        (other, _) => {
            Err(Error::new(format!("can't index item of type {}", other.type_name().trim_start_matches('*'))))
        }
    })
}

fn slice(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Result<Value, Error> {
    let (item, indexes) = (&args[0], &args[1..]);
    let range = |len| {
        let mut bounds = [0, len, len];
        for (bound, index) in bounds.iter_mut().zip(indexes) {
            *bound = position(index, len)?;
        }
        match bounds.windows(2).find(|pair| pair[0] > pair[1]) {
            Some(pair) => Err(Error::new(format!("invalid slice index: {} > {}", pair[0], pair[1]))),
            None => evaluator.budget().spend(len / 4).map(|()| bounds[0]..bounds[1]),
        }
    };
    match item {
        Value::Nil => Err(Error::new("slice of untyped nil")),
        _ if indexes.len() > 3 => Err(Error::new(format!("too many slice indexes: {}", indexes.len()))),
        Value::String(_) if indexes.len() == 3 => Err(Error::new("cannot 3-index slice a string")),
        Value::String(text) => Ok(text[range(text.len())?].into()),
        Value::Bytes(bytes) => Ok(Value::Bytes(bytes[range(bytes.len())?].into())),
        Value::List(list) => Ok(List::typed(list.ty(), list[range(list.len())?].to_vec()).into()),
        _ => Err(Error::new(format!("can't slice item of type {}", item.type_name()))),
    }
}

/// No value is a function, so a call can only fail.
fn call(_: &mut Evaluator<'_>, args: Args<'_>) -> Result<Value, Error> {
    Err(match &args[0] {
        Value::Nil => Error::new("call of nil"),
        other => Error::new(format!("non-function of type {}", other.type_name())),
    })
}
