//! Strings. Lengths and positions count bytes, as in Go, so a cut can split a character.

mod case;
mod shape;
mod split;
mod trim;

use go_template::Param::{Any, Int, String};
use go_template::{Args, Budget, Error, Evaluator, Function, Str, Value, fmt, strconv};
use memchr::memmem;

use crate::Outcome;
use crate::convert::{to_str, to_strs};

pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("hello", &[], |_, _| Ok("Hello!".into())),
    Function::new("toString", &[Any], |ev, args| Ok(to_str(&args[0], ev.budget())?.into())),
    Function::new("contains", &[String, String], |_, args| Ok(memmem::find(args.str(1), args.str(0)).is_some().into())),
    Function::new("hasPrefix", &[String, String], |_, args| Ok(args.str(1).starts_with(args.str(0)).into())),
    Function::new("hasSuffix", &[String, String], |_, args| Ok(args.str(1).ends_with(args.str(0)).into())),
    Function::new("plural", &[String, String, Int], |_, args| Ok(args[usize::from(args.int(2) != 1)].clone())),
    Function::variadic("quote", &[], Any, |ev, args| join_present(args, ev.budget(), quote)),
    Function::variadic("squote", &[], Any, |ev, args| join_present(args, ev.budget(), single_quote)),
    Function::variadic("cat", &[], Any, |ev, args| join_present(args, ev.budget(), fmt::to_str)),
    Function::new("join", &[String, Any], |ev, args| join(&to_strs(&args[1], ev.budget())?, args.str(0), ev.budget())),
    Function::new("repeat", &[Int, String], |ev, args| Ok(repeat(args.str(1), args.int(0), ev.budget())?.into())),
    Function::new("replace", &[String, String, String], replace),
    Function::new("split", &[String, String], |ev, args| split::to_map(args.str(1), args.str(0), -1, ev.budget())),
    Function::new("splitn", &[String, Int, String], |ev, args| {
        split::to_map(args.str(2), args.str(0), args.int(1), ev.budget())
    }),
    Function::new("splitList", &[String, String], |ev, args| split::to_list(args.str(1), args.str(0), ev.budget())),
    Function::new("trim", &[String], trim::space),
    Function::new("trimAll", &[String, String], trim::all),
    Function::new("trimall", &[String, String], trim::all),
    Function::new("trimPrefix", &[String, String], |_, args| {
        Ok(part(args.str(1), args.str(1).strip_prefix(&**args.str(0))))
    }),
    Function::new("trimSuffix", &[String, String], |_, args| {
        Ok(part(args.str(1), args.str(1).strip_suffix(&**args.str(0))))
    }),
    Function::new("trunc", &[Int, String], trim::truncate),
    Function::new("substr", &[Int, Int, String], trim::substring),
    Function::new("abbrev", &[Int, String], |_, args| Ok(trim::abbreviate(args.str(1), 0, args.int(0)))),
    Function::new("abbrevboth", &[Int, Int, String], |_, args| {
        Ok(trim::abbreviate(args.str(2), args.int(0), args.int(1)))
    }),
    Function::new("indent", &[Int, String], |ev, args| shape::indent(b"", args.int(0), args.str(1), ev.budget())),
    Function::new("nindent", &[Int, String], |ev, args| shape::indent(b"\n", args.int(0), args.str(1), ev.budget())),
    Function::new("wrap", &[Int, String], shape::wrap),
    Function::new("wrapWith", &[Int, String, String], shape::wrap_with),
    Function::new("nospace", &[String], |ev, args| by_character(ev, args, shape::without_space)),
    Function::new("initials", &[String], |ev, args| by_character(ev, args, shape::initials)),
    Function::new("upper", &[String], |ev, args| by_character(ev, args, case::upper)),
    Function::new("lower", &[String], |ev, args| by_character(ev, args, case::lower)),
    Function::new("title", &[String], |ev, args| by_character(ev, args, case::title)),
    Function::new("untitle", &[String], |ev, args| by_character(ev, args, case::untitle)),
    Function::new("swapcase", &[String], |ev, args| by_character(ev, args, case::swap)),
    Function::new("camelcase", &[String], |ev, args| by_character(ev, args, case::pascal)),
    Function::new("snakecase", &[String], |ev, args| by_character(ev, args, |text| case::delimited(text, b'_'))),
    Function::new("kebabcase", &[String], |ev, args| by_character(ev, args, |text| case::delimited(text, b'-'))),
];

/// A part of `whole`, which is shared if there is no part or the part is all of it.
fn part(whole: &Str, part: Option<&[u8]>) -> Value {
    part.filter(|part| part.len() < whole.len()).map_or_else(|| whole.into(), Value::from)
}

/// Applies a function that looks at each character, and may turn a stray byte into the three of U+FFFD.
fn by_character(evaluator: &Evaluator<'_>, args: Args<'_>, change: fn(&[u8]) -> Vec<u8>) -> Outcome {
    let text = args.str(0);
    let (steps, growth) = if text.is_ascii() { (text.len() / 4, 2) } else { (text.len(), 4) };
    evaluator.budget().spend(steps)?;
    evaluator.budget().reserve(text.len() * growth)?;
    Ok(change(text).into())
}

fn quote(value: &Value, budget: &Budget) -> Result<Str, Error> {
    let text = to_str(value, budget)?;
    let escaped = text.iter().filter(|byte| !matches!(byte, b' '..=b'~') || matches!(byte, b'"' | b'\\')).count();
    budget.spend(text.len() / 8 + escaped)?;
    budget.reserve(text.len() + 5 * escaped)?;
    Ok(strconv::quote(&text).into())
}

fn single_quote(value: &Value, budget: &Budget) -> Result<Str, Error> {
    fmt::sprintf(b"'%v'", std::slice::from_ref(value), budget).map(Str::from)
}

/// Prints the arguments that are not nil, with spaces between them.
fn join_present(args: Args<'_>, budget: &Budget, print: fn(&Value, &Budget) -> Result<Str, Error>) -> Outcome {
    if let [only] = &args[..]
        && !only.is_nil()
    {
        return print(only, budget).map(Value::from);
    }
    join(&budget.collect(args.iter().filter(|arg| !arg.is_nil()).map(|arg| print(arg, budget)))?, b" ", budget)
}

fn join(parts: &[Str], separator: &[u8], budget: &Budget) -> Outcome {
    budget.reserve(parts.iter().map(|part| part.len() + separator.len()).sum())?;
    Ok(parts.join(separator).into())
}

fn repeat(text: &[u8], count: i64, budget: &Budget) -> Result<Vec<u8>, Error> {
    let count = usize::try_from(count).map_err(|_| Error::new("strings: negative Repeat count"))?;
    budget.reserve(text.len().saturating_mul(count))?;
    Ok(text.repeat(count))
}

fn replace(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let (old, new, text) = (args.str(0), args.str(1), args.str(2));
    if memmem::find(text, old).is_none() {
        return Ok(text.into());
    }
    // An empty `old` matches before and after each character.
    let edge = old.is_empty().then_some(&[][..]);
    let parts = edge.into_iter().chain(split::parts(text, old, usize::MAX)).chain(edge);
    let mut replaced = Vec::with_capacity(text.len());
    for (index, part) in parts.enumerate() {
        evaluator.budget().spend(1)?;
        evaluator.budget().reserve(replaced.len() + new.len() + part.len())?;
        replaced.extend_from_slice(if index > 0 { new } else { &[] });
        replaced.extend_from_slice(part);
    }
    Ok(replaced.into())
}
