//! Types, and deep comparisons and copies.

use go_template::Param::{Any, String};
use go_template::{Args, Budget, Error, Evaluator, Function, List, Map, Value};

use crate::Outcome;

pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("typeOf", &[Any], |_, args| Ok(args[0].type_name().into())),
    Function::new("kindOf", &[Any], |_, args| Ok(args[0].kind().into())),
    Function::new("typeIs", &[String, Any], |_, args| Ok((args.str(0) == args[1].type_name()).into())),
    Function::new("kindIs", &[String, Any], |_, args| Ok((args.str(0) == args[1].kind()).into())),
    Function::new("typeIsLike", &[String, Any], |_, args| {
        let name = args[1].type_name();
        Ok((args.str(0) == name || args.str(0) == name.trim_start_matches('*')).into())
    }),
    Function::new("deepEqual", &[Any, Any], |ev, args| Ok(deep_equal(&args[0], &args[1], ev.budget())?.into())),
    Function::new("deepCopy", &[Any], deep_copy),
    Function::new("mustDeepCopy", &[Any], deep_copy),
];

/// `==` on values, but safe for those that are cyclic or vast.
pub(crate) fn deep_equal(a: &Value, b: &Value, budget: &Budget) -> Result<bool, Error> {
    equal(a, b, 0, budget)
}

fn equal(a: &Value, b: &Value, depth: usize, budget: &Budget) -> Result<bool, Error> {
    budget.spend(1)?;
    match (a, b) {
        (Value::String(a), Value::String(b)) => budget.spend(a.len() / 256).map(|()| a == b),
        (Value::Bytes(a), Value::Bytes(b)) => budget.spend(a.len() / 256).map(|()| a == b),
        (Value::List(a), Value::List(b)) if a.ty().name == b.ty().name => {
            Budget::check_depth(depth)?;
            Ok(a.is_nil() == b.is_nil() && a.len() == b.len() && all_equal(a.iter().zip(b.iter()), depth, budget)?)
        }
        (Value::Map(a), Value::Map(b)) if a.ty().name == b.ty().name && !a.ptr_eq(b) => {
            Budget::check_depth(depth)?;
            // Comparing lazy maps builds them.
            budget.reserve(0)?;
            if a.is_nil() != b.is_nil() || a.len() != b.len() {
                return Ok(false);
            }
            let (a, b) = (a.entries(), b.entries());
            budget.spend(a.iter().map(|(key, _)| 1 + key.len() / 256).sum())?;
            let pairs = || a.iter().zip(b.iter());
            Ok(pairs().all(|(a, b)| a.0 == b.0) && all_equal(pairs().map(|(a, b)| (&a.1, &b.1)), depth, budget)?)
        }
        (Value::Object(_), Value::Object(_)) => {
            budget.admit(a)?;
            Ok(a == b)
        }
        _ => Ok(a == b),
    }
}

fn all_equal<'a>(
    pairs: impl Iterator<Item = (&'a Value, &'a Value)>,
    depth: usize,
    budget: &Budget,
) -> Result<bool, Error> {
    for (a, b) in pairs {
        if !equal(a, b, depth + 1, budget)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn deep_copy(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    if args[0].is_nil() {
        return Err(Error::new("reflect: call of reflect.Value.Type on zero Value"));
    }
    copy(&args[0], 0, evaluator.budget())
}

fn copy(value: &Value, depth: usize, budget: &Budget) -> Outcome {
    let is_container = |value: &Value| matches!(value, Value::List(_) | Value::Map(_));
    let enter = |len: usize| {
        Budget::check_depth(depth)?;
        budget.spend(2 + len / 2)?;
        budget.reserve(0)
    };
    match value {
        Value::List(list) => {
            enter(list.len())?;
            if !list.iter().any(is_container) {
                return Ok(value.clone());
            }
            let items = list.iter().map(|item| copy(item, depth + 1, budget));
            Ok(List::typed(list.ty(), budget.collect(items)?).into())
        }
        Value::Map(map) => {
            let entries = map.entries();
            enter(entries.iter().map(|(key, _)| 1 + key.len() / 128).sum())?;
            if !entries.iter().any(|(_, item)| is_container(item)) {
                return Ok(map.shallow_copy().into());
            }
            let items = entries.iter().map(|(key, item)| Ok((key.clone(), copy(item, depth + 1, budget)?)));
            Ok(Map::from_iter(budget.collect(items)?).with_type(map.ty()).into())
        }
        _ => Ok(value.clone()),
    }
}
