//! Integer arithmetic, which wraps as Go's does; rounding; and sequences.

use std::fmt::Write;

use go_template::Param::{self, Any, Float, Int};
use go_template::{Args, Budget, Error, Evaluator, Function, List, Type, Value, fmt, strconv};

use crate::Outcome;
use crate::convert::{to_float, to_int};

pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("int", &[Any], |_, args| Ok(Value::Int(to_int(&args[0])))),
    Function::new("int64", &[Any], |_, args| Ok(Value::Int64(to_int(&args[0])))),
    Function::new("float64", &[Any], |_, args| Ok(to_float(&args[0]).into())),
    Function::new("atoi", &[Param::String], |_, args| Ok(Value::Int(parse_saturating(args.str(0))))),
    Function::new("toDecimal", &[Any], |ev, args| {
        Ok(Value::Int64(strconv::parse_int(&fmt::to_str(&args[0], ev.budget())?, 8).unwrap_or(0)))
    }),
    Function::new("add1", &[Any], |_, args| Ok(Value::Int64(to_int(&args[0]).wrapping_add(1)))),
    Function::variadic("add", &[], Any, |_, args| fold_integers(args, i64::wrapping_add)),
    Function::new("sub", &[Any, Any], |_, args| fold_integers(args, i64::wrapping_sub)),
    Function::variadic("mul", &[Any], Any, |_, args| fold_integers(args, i64::wrapping_mul)),
    Function::new("div", &[Any, Any], |_, args| divide(args, i64::wrapping_div)),
    Function::new("mod", &[Any, Any], |_, args| divide(args, i64::wrapping_rem)),
    Function::variadic("max", &[Any], Any, |_, args| fold_integers(args, i64::max)),
    Function::variadic("biggest", &[Any], Any, |_, args| fold_integers(args, i64::max)),
    Function::variadic("min", &[Any], Any, |_, args| fold_integers(args, i64::min)),
    Function::variadic("maxf", &[Any], Any, |_, args| fold_floats(args, larger)),
    Function::variadic("minf", &[Any], Any, |_, args| fold_floats(args, |a, b| -larger(-a, -b))),
    Function::new("ceil", &[Any], |_, args| Ok(to_float(&args[0]).ceil().into())),
    Function::new("floor", &[Any], |_, args| Ok(to_float(&args[0]).floor().into())),
    Function::variadic("round", &[Any, Int], Float, round),
    Function::new("until", &[Int], |ev, args| {
        integers(0, args.int(0), if args.int(0) < 0 { -1 } else { 1 }, ev.budget())
    }),
    Function::new("untilStep", &[Int, Int, Int], |ev, args| {
        integers(args.int(0), args.int(1), args.int(2), ev.budget())
    }),
    Function::variadic("seq", &[], Int, seq),
];

/// `strconv.Atoi` with its error ignored: a number that is out of range gives the nearest that is not.
pub(crate) fn parse_saturating(text: &[u8]) -> i64 {
    use std::num::IntErrorKind::{NegOverflow, PosOverflow};
    match String::from_utf8_lossy(text).parse::<i64>() {
        Ok(number) => number,
        Err(error) if *error.kind() == PosOverflow => i64::MAX,
        Err(error) if *error.kind() == NegOverflow => i64::MIN,
        Err(_) => 0,
    }
}

fn fold_integers(args: Args<'_>, operation: fn(i64, i64) -> i64) -> Outcome {
    Ok(Value::Int64(args.iter().map(to_int).reduce(operation).unwrap_or(0)))
}

fn fold_floats(args: Args<'_>, operation: fn(f64, f64) -> f64) -> Outcome {
    Ok(args.iter().map(to_float).reduce(operation).unwrap_or(0.0).into())
}

fn divide(args: Args<'_>, operation: fn(i64, i64) -> i64) -> Outcome {
    if to_int(&args[1]) == 0 {
        return Err(Error::new("runtime error: integer divide by zero"));
    }
    fold_integers(args, operation)
}

/// `math.Max`: infinity beats NaN, NaN beats the rest, and 0 beats -0.
fn larger(a: f64, b: f64) -> f64 {
    match (a, b) {
        (f64::INFINITY, _) | (_, f64::INFINITY) => f64::INFINITY,
        _ if a.is_nan() || b.is_nan() => f64::NAN,
        _ => std::cmp::max_by(a, b, f64::total_cmp),
    }
}

/// A negative number always rounds down, since Sprig compares its negative fraction with the threshold.
fn round(_: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let threshold = if args.len() > 2 { args.float(2) } else { 0.5 };
    let scale = power_of_ten(args.int(1));
    let scaled = scale * to_float(&args[0]);
    Ok((if scaled.fract() >= threshold { scaled.ceil() } else { scaled.floor() } / scale).into())
}

/// By repeated squaring, which rounds as `math.Pow` does. `powi` promises no particular rounding.
fn power_of_ten(exponent: i64) -> f64 {
    let squares = std::iter::successors(Some(10.0_f64), |square| Some(square * square));
    let power: f64 = (0..64)
        .zip(squares)
        .filter(|(bit, _)| exponent.unsigned_abs() >> bit & 1 == 1)
        .map(|(_, square)| square)
        .product();
    if exponent < 0 { 1.0 / power } else { power }
}

/// From `start` towards `stop`, which is left out. A step that leads away gives nothing.
fn steps(start: i64, stop: i64, step: i64) -> impl ExactSizeIterator<Item = i64> {
    let leads_there = step != 0 && (stop < start) == (step < 0);
    let count = if leads_there { start.abs_diff(stop).div_ceil(step.unsigned_abs()) } else { 0 };
    (0..usize::try_from(count).unwrap_or(usize::MAX))
        .map(move |index| start.wrapping_add(step.wrapping_mul(index as i64)))
}

fn integers(start: i64, stop: i64, step: i64, budget: &Budget) -> Outcome {
    let numbers = steps(start, stop, step);
    // The list is built in place, and `reserve` makes room for two copies.
    budget.reserve(numbers.len().saturating_mul(size_of::<Value>() / 2))?;
    budget.spend(numbers.len() / 4)?;
    Ok(List::typed(&Type::INTS, numbers.map(Value::Int).collect()).into())
}

fn seq(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let (start, step, end) = match args.len() {
        1 => (1, None, args.int(0)),
        2 => (args.int(0), None, args.int(1)),
        3 => (args.int(0), Some(args.int(1)), args.int(2)),
        _ => return Ok("".into()),
    };
    let direction = if end < start { -1 } else { 1 };
    let numbers = steps(start, end.wrapping_add(direction), step.unwrap_or(direction));
    let widest = start.to_string().len().max(end.to_string().len());
    evaluator.budget().reserve(numbers.len().saturating_mul(widest + 1))?;
    evaluator.budget().spend(numbers.len())?;
    let mut text = String::new();
    for number in numbers {
        // Writing to a `String` cannot fail.
        let _ = write!(text, "{number} ");
    }
    Ok(text.trim_end().into())
}
