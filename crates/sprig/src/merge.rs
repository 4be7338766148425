//! `merge` and `mergeOverwrite`, which behave as mergo 1.0 does.
//!
//! Both change their first argument, and what they take from a source is shared with it, not copied.

use go_template::Param::Map as Dict;
use go_template::{Args, Budget, Element, Error, Evaluator, Function, Map, Value};

use crate::Outcome;

pub(crate) static FUNCTIONS: &[Function] = &[
    Function::variadic("merge", &[Dict], Dict, |ev, args| merge_all(ev, args, Conflict::KeepUnlessEmpty)),
    Function::variadic("mustMerge", &[Dict], Dict, |ev, args| merge_all(ev, args, Conflict::KeepUnlessEmpty)),
    Function::variadic("mergeOverwrite", &[Dict], Dict, |ev, args| merge_all(ev, args, Conflict::Overwrite)),
    Function::variadic("mustMergeOverwrite", &[Dict], Dict, |ev, args| merge_all(ev, args, Conflict::Overwrite)),
];

/// What becomes of a key that both maps have, unless it holds a map in both.
#[derive(Clone, Copy, PartialEq)]
enum Conflict {
    /// `false`, `0` and `""` count as empty, so the source replaces them.
    KeepUnlessEmpty,
    Overwrite,
}

fn merge_all(evaluator: &mut Evaluator<'_>, args: Args<'_>, conflict: Conflict) -> Outcome {
    let mut target = args.map(0).clone();
    for source in args[1..].iter().filter_map(Value::as_map) {
        if target.is_nil() && !source.is_nil() {
            target = Map::new();
        }
        merge(evaluator, &target, source, conflict, 0)?;
    }
    Ok(target.into())
}

fn merge(
    evaluator: &mut Evaluator<'_>,
    target: &Map,
    source: &Map,
    conflict: Conflict,
    depth: usize,
) -> Result<(), Error> {
    Budget::check_depth(depth)?;
    // Reading lazy maps builds them, even if nothing is inserted.
    evaluator.budget().reserve(0)?;
    if target.ptr_eq(source) {
        return Ok(());
    }
    for (key, incoming) in source.entries().iter() {
        evaluator.budget().spend(2 + key.len() / 64)?;
        let present = target.get(key);
        if let (Some(Value::Map(inner)), Value::Map(inner_source)) = (&present, incoming)
            && !inner.is_nil()
            && !inner.ptr_eq(inner_source)
        {
            let mut inner = inner.clone();
            if inner.ty().element != Element::Any {
                // A typed map may be shared with other renders, so the change goes to a copy.
                inner = inner.shallow_copy();
                evaluator.insert(target, key.clone(), inner.clone().into())?;
            }
            merge(evaluator, &inner, inner_source, conflict, depth + 1)?;
            if !inner.is_empty() {
                continue;
            }
        }
        let fills_gap = !incoming.is_nil() && !present.is_some_and(|present| present.is_true());
        if fills_gap || conflict == Conflict::Overwrite {
            check_assignable(target, source)?;
            evaluator.insert(target, key.clone(), incoming.clone())?;
        }
    }
    Ok(())
}

fn check_assignable(target: &Map, source: &Map) -> Result<(), Error> {
    if target.ty().element == Element::Any || target.ty().element == source.ty().element {
        return Ok(());
    }
    let name = |map: &Map| match map.ty().element {
        Element::String => "string",
        Element::Bytes => "[]uint8",
        Element::Int => "int",
        Element::Any | Element::Other => "interface {}",
    };
    let (found, wanted) = (name(source), name(target));
    Err(Error::new(format!("reflect.Value.SetMapIndex: value of type {found} is not assignable to type {wanted}")))
}
