//! Dictionaries.

use go_template::Param::{Any, Map as Dict, String};
use go_template::{Args, Budget, Entries, Error, Evaluator, Function, List, Map, Type, Value};

use crate::Outcome;
use crate::convert::{strings, to_str};

pub(crate) static FUNCTIONS: &[Function] = &[
    Function::variadic("dict", &[], Any, dict),
    Function::new("get", &[Dict, String], |_, args| Ok(args.map(0).get(args.str(1)).unwrap_or_else(|| "".into()))),
    Function::new("set", &[Dict, String, Any], set),
    Function::new("unset", &[Dict, String], |ev, args| ev.remove(args.map(0), args.str(1)).map(|()| args[0].clone())),
    Function::new("hasKey", &[Dict, String], |_, args| Ok(args.map(0).contains_key(args.str(1)).into())),
    Function::variadic("pluck", &[String], Dict, |ev, args| {
        ev.budget().spend(args.len() * (args.str(0).len() / 64))?;
        Ok(args[1..].iter().filter_map(|dict| dict.as_map()?.get(args.str(0))).collect::<List>().into())
    }),
    Function::variadic("keys", &[], Dict, keys),
    Function::new("values", &[Dict], |ev, args| {
        Ok(entries(args.map(0), ev.budget())?.iter().map(|(_, value)| value.clone()).collect::<List>().into())
    }),
    Function::variadic("pick", &[Dict], String, |_, args| {
        let keys = args[1..].iter().filter_map(Value::as_str);
        Ok(keys.filter_map(|key| Some((key, args.map(0).get(key)?))).collect::<Map>().into())
    }),
    Function::variadic("omit", &[Dict], String, omit),
    Function::variadic("dig", &[], Any, dig),
];

/// The entries, paid for as if all were copied.
fn entries(map: &Map, budget: &Budget) -> Result<Entries, Error> {
    let entries = map.entries();
    budget.spend(entries.iter().map(|(key, _)| 1 + key.len() / 256).sum())?;
    budget.reserve(entries.len() * size_of::<Value>())?;
    Ok(entries)
}

fn dict(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let mut pairs = Vec::with_capacity(args.len().div_ceil(2));
    for pair in args.chunks(2) {
        pairs.push((to_str(&pair[0], evaluator.budget())?, pair.get(1).cloned().unwrap_or_else(|| "".into())));
    }
    Ok(Map::from_iter(pairs).into())
}

fn set(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    if args.map(0).is_nil() {
        return Err(Error::new("assignment to entry in nil map"));
    }
    evaluator.insert(args.map(0), args.str(1).clone(), args[2].clone())?;
    Ok(args[0].clone())
}

fn keys(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let mut keys = Vec::new();
    for dict in args.iter().filter_map(Value::as_map) {
        keys.extend(entries(dict, evaluator.budget())?.iter().map(|(key, _)| key.clone()));
        evaluator.budget().reserve(keys.len() * size_of::<Value>())?;
    }
    Ok(strings(keys))
}

fn omit(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let mut omitted: Vec<_> = args[1..].iter().filter_map(Value::as_str).collect();
    omitted.sort_unstable();
    let entries = entries(args.map(0), evaluator.budget())?;
    Ok(entries.iter().filter(|(key, _)| omitted.binary_search(&key).is_err()).cloned().collect::<Map>().into())
}

fn dig(_: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let [path @ .., default, dict] = &args[..] else { return Err(too_few_to_dig()) };
    if path.is_empty() {
        return Err(too_few_to_dig());
    }
    plain_map(dict)?;
    let path = path.iter().map(|key| key.as_str().ok_or_else(|| failed_assertion(key, "string")));
    let mut reached = dict.clone();
    for key in path.collect::<Result<Vec<_>, _>>()? {
        let Some(next) = plain_map(&reached)?.get(key) else { return Ok(default.clone()) };
        reached = next;
    }
    Ok(reached)
}

fn too_few_to_dig() -> Error {
    Error::new("dig needs at least three arguments")
}

/// Sprig asserts the exact type, which is why `dig` refuses Helm's `.Values` but takes `.Values.AsMap`.
fn plain_map(value: &Value) -> Result<&Map, Error> {
    value.as_map().filter(|map| map.ty().name == Type::MAP.name).ok_or_else(|| failed_assertion(value, Type::MAP.name))
}

fn failed_assertion(value: &Value, wanted: &str) -> Error {
    let found = if value.is_nil() { "nil" } else { value.type_name() };
    Error::new(format!("interface conversion: interface {{}} is {found}, not {wanted}"))
}
