//! Lists. Most of these take any slice and give a `[]interface{}`.

use std::collections::HashSet;

use go_template::Param::{Any, Int};
use go_template::{Args, Budget, Element, Error, Evaluator, Function, List, Type, Value};

use crate::Outcome;
use crate::convert::{nil_dereference, strings, to_int, to_list, to_str, to_strs};
use crate::reflect::deep_equal;

pub(crate) static FUNCTIONS: &[Function] = &[
    Function::variadic("list", &[], Any, |_, args| Ok(list_of(args.to_vec()))),
    Function::variadic("tuple", &[], Any, |_, args| Ok(list_of(args.to_vec()))),
    Function::new("append", &[Any, Any], append),
    Function::new("mustAppend", &[Any, Any], append),
    Function::new("push", &[Any, Any], append),
    Function::new("mustPush", &[Any, Any], append),
    Function::new("prepend", &[Any, Any], prepend),
    Function::new("mustPrepend", &[Any, Any], prepend),
    Function::new("first", &[Any], first),
    Function::new("mustFirst", &[Any], first),
    Function::new("last", &[Any], last),
    Function::new("mustLast", &[Any], last),
    Function::new("rest", &[Any], rest),
    Function::new("mustRest", &[Any], rest),
    Function::new("initial", &[Any], initial),
    Function::new("mustInitial", &[Any], initial),
    Function::new("reverse", &[Any], reverse),
    Function::new("mustReverse", &[Any], reverse),
    Function::new("compact", &[Any], compact),
    Function::new("mustCompact", &[Any], compact),
    Function::new("uniq", &[Any], uniq),
    Function::new("mustUniq", &[Any], uniq),
    Function::variadic("without", &[Any], Any, without),
    Function::variadic("mustWithout", &[Any], Any, without),
    Function::new("has", &[Any, Any], has),
    Function::new("mustHas", &[Any, Any], has),
    Function::variadic("slice", &[Any], Any, slice),
    Function::variadic("mustSlice", &[Any], Any, slice),
    Function::new("chunk", &[Int, Any], chunk),
    Function::new("mustChunk", &[Int, Any], chunk),
    Function::variadic("concat", &[], Any, concat),
    Function::new("sortAlpha", &[Any], sort_alpha),
    Function::new("toStrings", &[Any], to_strings),
];

fn list_of(items: Vec<Value>) -> Value {
    List::from(items).into()
}

/// The argument as a list. If it is none, the error is `complaint` with its kind in place of `{}`.
fn expect_list(value: &Value, complaint: &str, budget: &Budget) -> Result<List, Error> {
    to_list(value, budget)?.ok_or_else(|| match value {
        Value::Nil => nil_dereference(),
        _ => Error::new(complaint.replace("{}", value.kind())),
    })
}

/// [`expect_list`] for a function that copies the elements.
fn expect_copyable(value: &Value, complaint: &str, budget: &Budget) -> Result<List, Error> {
    let list = expect_list(value, complaint, budget)?;
    charge_copy(list.len(), budget)?;
    Ok(list)
}

fn charge_copy(len: usize, budget: &Budget) -> Result<(), Error> {
    budget.spend(len / 4)?;
    budget.reserve(len * size_of::<Value>())
}

fn append(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let list = expect_copyable(&args[0], "Cannot push on type {}", evaluator.budget())?;
    Ok(list_of([&list, &args[1..]].concat()))
}

fn prepend(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let list = expect_copyable(&args[0], "Cannot prepend on type {}", evaluator.budget())?;
    Ok(list_of([&args[1..], &list].concat()))
}

fn first(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    Ok(expect_list(&args[0], "Cannot find first on type {}", evaluator.budget())?.first().cloned().unwrap_or_default())
}

fn last(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    Ok(expect_list(&args[0], "Cannot find last on type {}", evaluator.budget())?.last().cloned().unwrap_or_default())
}

fn rest(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let list = expect_copyable(&args[0], "Cannot find rest on type {}", evaluator.budget())?;
    Ok(list.split_first().map_or(List::nil(&Type::LIST), |(_, rest)| rest.to_vec().into()).into())
}

fn initial(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let list = expect_copyable(&args[0], "Cannot find initial on type {}", evaluator.budget())?;
    Ok(list.split_last().map_or(List::nil(&Type::LIST), |(_, initial)| initial.to_vec().into()).into())
}

fn reverse(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let list = expect_copyable(&args[0], "Cannot find reverse on type {}", evaluator.budget())?;
    Ok(list_of(list.iter().rev().cloned().collect()))
}

fn compact(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let list = expect_copyable(&args[0], "Cannot compact on type {}", evaluator.budget())?;
    Ok(list_of(evaluator.budget().collect(list.iter().filter(|item| item.is_true()).cloned().map(Ok))?))
}

fn contains(haystack: &[Value], needle: &Value, budget: &Budget) -> Result<bool, Error> {
    for item in haystack {
        if deep_equal(needle, item, budget)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn uniq(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let budget = evaluator.budget();
    let list = expect_copyable(&args[0], "Cannot find uniq on type {}", budget)?;
    let mut seen_strings = HashSet::new();
    let mut unique = Vec::new();
    for item in list.iter() {
        let is_new = match item {
            Value::String(text) => budget.spend(1 + text.len() / 32).map(|()| seen_strings.insert(text))?,
            _ => !contains(&unique, item, budget)?,
        };
        if is_new {
            unique.push(item.clone());
        }
    }
    Ok(list_of(unique))
}

fn without(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let budget = evaluator.budget();
    let mut kept = Vec::new();
    for item in expect_copyable(&args[0], "Cannot find without on type {}", budget)?.iter() {
        if !contains(&args[1..], item, budget)? {
            kept.push(item.clone());
        }
    }
    Ok(list_of(kept))
}

fn has(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    if args[1].is_nil() {
        return Ok(false.into());
    }
    let list = expect_list(&args[1], "Cannot find has on type {}", evaluator.budget())?;
    Ok(contains(&list, &args[0], evaluator.budget())?.into())
}

fn slice(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let list = expect_list(&args[0], "list should be type of slice or array but {}", evaluator.budget())?;
    if list.is_empty() {
        return Ok(Value::Nil);
    }
    let bound = |index: usize, default| args.get(index).map_or(Some(default), |arg| usize::try_from(to_int(arg)).ok());
    let range = bound(1, 0).zip(bound(2, list.len()));
    let items = range.and_then(|(start, end)| list.get(start..end));
    let items = items.ok_or_else(|| Error::new("reflect.Value.Slice: slice index out of bounds"))?;
    charge_copy(items.len(), evaluator.budget())?;
    Ok(List::typed(list.ty(), items.to_vec()).into())
}

fn chunk(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    static CHUNKS: Type = Type::plain("[][]interface {}", Element::Other);
    let list = expect_copyable(&args[1], "Cannot chunk type {}", evaluator.budget())?;
    let size = usize::try_from(args.int(0)).ok().filter(|&size| size > 0);
    let size = size.ok_or_else(|| Error::new("runtime error: makeslice: len out of range"))?;
    let chunks = evaluator.budget().collect(list.chunks(size).map(|chunk| Ok(list_of(chunk.to_vec()))))?;
    Ok(List::typed(&CHUNKS, chunks).into())
}

fn concat(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let budget = evaluator.budget();
    let lists = args.iter().map(|arg| expect_list(arg, "Cannot concat type {} as list", budget));
    let lists = lists.collect::<Result<Vec<_>, _>>()?;
    let len = lists.iter().map(|list| list.len()).sum();
    if len == 0 {
        return Ok(List::nil(&Type::LIST).into());
    }
    charge_copy(len, budget)?;
    let mut items = Vec::with_capacity(len);
    lists.iter().for_each(|list| items.extend_from_slice(list));
    Ok(list_of(items))
}

fn to_strings(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    if args[0].type_name() == Type::STRINGS.name {
        return Ok(args[0].clone());
    }
    to_strs(&args[0], evaluator.budget()).map(strings)
}

fn sort_alpha(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let budget = evaluator.budget();
    if args[0].kind() != "slice" {
        return Ok(strings([to_str(&args[0], budget)?]));
    }
    if args[0].type_name() == Type::STRINGS.name && !args[0].is_true() {
        return Ok(args[0].clone());
    }
    let mut items = to_strs(&args[0], budget)?;
    let rounds = items.len().max(2).ilog2() as usize;
    budget.spend(items.iter().map(|item| rounds * (1 + item.len() / 256)).sum())?;
    items.sort_unstable();
    Ok(strings(items))
}
