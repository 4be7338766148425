//! Regular expressions with Go's syntax, run by `regex-automata`.

mod class;
mod compile;
mod search;
mod syntax;

use go_template::Param::{self, Int};
use go_template::{Args, Budget, Error, ErrorKind, Evaluator, Function, Limits, List, Str, Type, Value, strconv, utf8};

use crate::Outcome;
use crate::convert::strings;
use search::{Match, Search};

const TWO: &[Param] = &[Param::String, Param::String];
const THREE: &[Param] = &[Param::String, Param::String, Param::String];
const LIMITED: &[Param] = &[Param::String, Param::String, Int];

pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("regexMatch", TWO, |ev, args| {
        is_match(ev, args).or_else(|error| if error.kind() == ErrorKind::Limit { Err(error) } else { Ok(false.into()) })
    }),
    Function::new("mustRegexMatch", TWO, is_match),
    Function::new("regexFind", TWO, |ev, args| panicking(find(ev, args), args)),
    Function::new("mustRegexFind", TWO, find),
    Function::new("regexFindAll", LIMITED, |ev, args| panicking(find_all(ev, args), args)),
    Function::new("mustRegexFindAll", LIMITED, find_all),
    Function::new("regexReplaceAll", THREE, |ev, args| panicking(replace(ev, args, expand), args)),
    Function::new("mustRegexReplaceAll", THREE, |ev, args| replace(ev, args, expand)),
    Function::new("regexReplaceAllLiteral", THREE, |ev, args| panicking(replace(ev, args, literal), args)),
    Function::new("mustRegexReplaceAllLiteral", THREE, |ev, args| replace(ev, args, literal)),
    Function::new("regexSplit", LIMITED, |ev, args| panicking(split(ev, args), args)),
    Function::new("mustRegexSplit", LIMITED, split),
    Function::new("regexQuoteMeta", &[Param::String], quote_meta),
];

/// Rewrites a pattern in Go's syntax so that the `regex` crate reads it the same way. Groups lose their names.
///
/// ```
/// assert_eq!(sprig::regex_in_rust_syntax(r"\d{")?, r"(?:[0-9]\{)");
/// # Ok::<(), go_template::Error>(())
/// ```
pub fn regex_in_rust_syntax(pattern: &str) -> Result<String, Error> {
    Ok(syntax::parse(pattern.as_bytes(), &Budget::new(Limits::default()))?.hir.to_string())
}

/// Words a syntax error as `regexp.MustCompile` does.
fn panicking(outcome: Outcome, args: Args<'_>) -> Outcome {
    outcome.map_err(|error| {
        if error.kind() == ErrorKind::Limit {
            return error;
        }
        let pattern = args
            .str(0)
            .to_str()
            .filter(|text| !text.contains(|c: char| c == '`' || (c.is_ascii_control() && c != '\t')));
        let quoted = pattern.map_or_else(|| strconv::quote(args.str(0)), |pattern| format!("`{pattern}`"));
        Error::new(format!("regexp: Compile({quoted}): {}", error.message()))
    })
}

fn is_match(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    Ok(Search::new(args.str(0), args.str(1), evaluator.budget())?.next()?.is_some().into())
}

fn find(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let range = Search::new(args.str(0), args.str(1), evaluator.budget())?.next()?.map(|found| found.range);
    Ok(args.str(1)[range.unwrap_or_default()].into())
}

fn limit(args: Args<'_>) -> usize {
    usize::try_from(args.int(2)).unwrap_or(usize::MAX)
}

fn find_all(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let (text, budget) = (args.str(1), evaluator.budget());
    let found = Search::new(args.str(0), text, budget)?.ranges().take(limit(args));
    let found = budget.collect(found.map(|range| Ok(Value::from(&text[range?]))))?;
    Ok(if found.is_empty() { List::nil(&Type::STRINGS).into() } else { strings(found) })
}

fn split(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let (text, budget) = (args.str(1), evaluator.budget());
    let search = Search::new(args.str(0), text, budget)?;
    let Some(cuts) = limit(args).checked_sub(1) else { return Ok(List::nil(&Type::STRINGS).into()) };
    if text.is_empty() && !args.str(0).is_empty() {
        return Ok(strings([""]));
    }
    // An empty match at the very start or the very end makes no empty part.
    let (mut start, mut last_cut) = (0, 0);
    let separators = search.ranges().filter(|range| !range.as_ref().is_ok_and(|range| range.end == 0)).take(cuts);
    let mut parts = budget.collect(separators.map(|separator| {
        let separator = separator?;
        let part = Value::from(&text[start..separator.start]);
        (start, last_cut) = (separator.end, separator.start);
        Ok(part)
    }))?;
    parts.extend((last_cut != text.len()).then(|| text[start..].into()));
    Ok(strings(parts))
}

type Substitute = fn(&Match<'_>, &[u8], &mut Vec<u8>, &Budget) -> Result<(), Error>;

fn replace(evaluator: &Evaluator<'_>, args: Args<'_>, substitute: Substitute) -> Outcome {
    let (text, budget) = (args.str(1), evaluator.budget());
    let mut search = Search::new(args.str(0), text, budget)?;
    let mut replaced = Vec::with_capacity(text.len());
    let mut start = 0;
    while let Some(found) = search.next()? {
        replaced.extend_from_slice(&text[start..found.range.start]);
        substitute(&found, args.str(2), &mut replaced, budget)?;
        start = found.range.end;
    }
    replaced.extend_from_slice(&text[start..]);
    Ok(replaced.into())
}

fn append(text: &[u8], out: &mut Vec<u8>, budget: &Budget) -> Result<(), Error> {
    budget.reserve(out.len() + text.len())?;
    out.extend_from_slice(text);
    Ok(())
}

fn literal(_: &Match<'_>, replacement: &[u8], out: &mut Vec<u8>, budget: &Budget) -> Result<(), Error> {
    append(replacement, out, budget)
}

/// Fills in `$1`, `${name}` and `$$`. A name is as long as can be, so `$1x` is the group `1x`, which is empty.
fn expand(found: &Match<'_>, mut template: &[u8], out: &mut Vec<u8>, budget: &Budget) -> Result<(), Error> {
    budget.spend(template.len() / 4)?;
    while let Some(dollar) = memchr::memchr(b'$', template) {
        append(&template[..dollar], out, budget)?;
        let rest = &template[dollar + 1..];
        let (text, len) = match group_name(rest) {
            Some((name, len)) => (found.group(name), len),
            None => (&b"$"[..], usize::from(rest.starts_with(b"$"))),
        };
        append(text, out, budget)?;
        template = &rest[len..];
    }
    append(template, out, budget)
}

/// The name that `text` begins with, and its length with any braces.
fn group_name(text: &[u8]) -> Option<(&str, usize)> {
    let braces = usize::from(text.starts_with(b"{"));
    let runes =
        utf8::runes(&text[braces..]).take_while(|&(character, _)| character == '_' || character.is_alphanumeric());
    let end = braces + runes.map(|(_, bytes)| bytes.len()).sum::<usize>();
    let is_whole = end > braces && (braces == 0 || text.get(end) == Some(&b'}'));
    Some((str::from_utf8(&text[braces..end]).ok().filter(|_| is_whole)?, end + braces))
}

fn quote_meta(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let text: &Str = args.str(0);
    evaluator.budget().spend(text.len() / 4)?;
    evaluator.budget().reserve(2 * text.len())?;
    let escaped =
        text.iter().flat_map(|byte| br"\.+*?()|[]{}^$".contains(byte).then_some(b'\\').into_iter().chain([*byte]));
    Ok(escaped.collect::<Vec<u8>>().into())
}
