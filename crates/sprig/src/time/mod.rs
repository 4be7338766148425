//! Dates, times and durations.

mod duration;
mod instant;
mod layout;
mod methods;
mod parse;
mod zone;

use go_template::Param::{self, Any, Named};
use go_template::{Args, Budget, Error, Evaluator, Function, Value};

use duration::{Duration, HOUR, MINUTE, SECOND};
pub use duration::{DurationError, parse_duration};
use instant::Time;
use zone::Zone;

use crate::Outcome;
use crate::math::parse_saturating;
use crate::replay::draw;

const TEXT: Param = Param::String;
const TIME: Param = Named("time.Time");
const HTML_DATE: &[u8] = b"2006-01-02";

pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("now", &[], |ev, _| Ok(Value::object(now(ev)?))),
    Function::new("date", &[TEXT, Any], |ev, args| date(ev, args.str(0), &args[1], b"Local")),
    Function::new("dateInZone", &[TEXT, Any, TEXT], |ev, args| date(ev, args.str(0), &args[1], args.str(2))),
    Function::new("date_in_zone", &[TEXT, Any, TEXT], |ev, args| date(ev, args.str(0), &args[1], args.str(2))),
    Function::new("htmlDate", &[Any], |ev, args| date(ev, HTML_DATE, &args[0], b"Local")),
    Function::new("htmlDateInZone", &[Any, TEXT], |ev, args| date(ev, HTML_DATE, &args[0], args.str(1))),
    Function::new("dateModify", &[TEXT, TIME], |_, args| Ok(modify(args).unwrap_or_else(|_| args[1].clone()))),
    Function::new("date_modify", &[TEXT, TIME], |_, args| Ok(modify(args).unwrap_or_else(|_| args[1].clone()))),
    Function::new("mustDateModify", &[TEXT, TIME], |_, args| modify(args)),
    Function::new("must_date_modify", &[TEXT, TIME], |_, args| modify(args)),
    Function::new("toDate", &[TEXT, TEXT], |ev, args| Ok(Value::object(to_date(ev, args)?.unwrap_or(Time::ZERO)))),
    Function::new("mustToDate", &[TEXT, TEXT], |ev, args| to_date(ev, args)?.map(Value::object).map_err(Error::new)),
    Function::new("unixEpoch", &[TIME], |_, args| Ok(args.object::<Time>(0).seconds.to_string().into())),
    Function::new("ago", &[Any], |ev, args| {
        let then = to_time(ev, &args[0])?;
        Ok(now(ev)?.since(&then).round(Duration(SECOND)).to_string().into())
    }),
    Function::new("duration", &[Any], duration),
    Function::new("durationRound", &[Any], duration_round),
];

/// A `time.Time` for templates. It keeps the offset of `time`, not its zone.
pub fn time_value(time: &jiff::Zoned) -> Value {
    let zone = match time.offset().seconds() {
        0 => Zone::Utc,
        offset => Zone::Fixed { name: Default::default(), offset },
    };
    Value::object(Time::from_nanoseconds(time.timestamp().as_nanosecond(), zone))
}

fn now(evaluator: &Evaluator<'_>) -> Result<Time, Error> {
    let could_return = |text: &str| text.parse::<jiff::Timestamp>().is_ok();
    let read_clock = || Ok(jiff::Timestamp::try_from(evaluator.host().now()).map_err(Error::new)?.to_string());
    let now: jiff::Timestamp = draw(evaluator, "now", &[], could_return, read_clock)?.parse().map_err(Error::new)?;
    Ok(Time::from_nanoseconds(now.as_nanosecond(), Zone::Local))
}

/// Anything but a time or an integer means now. That includes a `float64`, and so any number from YAML.
fn to_time(evaluator: &Evaluator<'_>, value: &Value) -> Result<Time, Error> {
    match value {
        Value::Int(seconds) | Value::Int64(seconds) => Ok(Time { seconds: *seconds, nanosecond: 0, zone: Zone::Local }),
        _ => value.downcast().cloned().map_or_else(|| now(evaluator), Ok),
    }
}

/// One byte of a layout gives at most a few, and takes a search through all elements.
fn charge_layout(layout: &[u8], budget: &Budget) -> Result<(), Error> {
    budget.spend(10 + 4 * layout.len())?;
    budget.reserve(4 * layout.len())
}

fn date(evaluator: &Evaluator<'_>, layout: &[u8], time: &Value, zone: &[u8]) -> Outcome {
    charge_layout(layout, evaluator.budget())?;
    evaluator.budget().spend(100)?;
    Ok(layout::format(&Time { zone: Zone::load(zone), ..to_time(evaluator, time)? }, layout).into())
}

fn modify(args: Args<'_>) -> Outcome {
    let duration = parse_duration(&args.str(0).to_string_lossy()).map_err(Error::new)?;
    Ok(Value::object(args.object::<Time>(1).plus(duration.into())))
}

/// The outer error is a limit, which `toDate` must not hide.
fn to_date(evaluator: &Evaluator<'_>, args: Args<'_>) -> Result<Result<Time, String>, Error> {
    charge_layout(args.str(0), evaluator.budget())?;
    evaluator.budget().spend(args.str(1).len())?;
    evaluator.budget().reserve(8 * args.str(1).len())?;
    Ok(parse::parse(args.str(0), args.str(1)))
}

/// Only a string or an `int64` counts, so `duration 95` is `0s`.
fn duration(_: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let seconds = match &args[0] {
        Value::String(text) => parse_saturating(text),
        Value::Int64(seconds) => *seconds,
        _ => 0,
    };
    Ok(Duration(seconds.wrapping_mul(SECOND)).to_string().into())
}

fn duration_round(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    const DAY: i64 = 24 * HOUR;
    const UNITS: [(i64, &str); 6] =
        [(365 * DAY, "y"), (30 * DAY, "mo"), (DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s")];
    let nanoseconds = match &args[0] {
        Value::String(text) => parse_duration(&text.to_string_lossy()).unwrap_or(0),
        Value::Int64(nanoseconds) => *nanoseconds,
        other => match other.downcast() {
            Some(then) => now(evaluator)?.since(then).0,
            None => 0,
        },
    };
    // Exactly one of a unit is not enough for it, so an hour is `60m`.
    let unit = UNITS.iter().find(|(unit, _)| nanoseconds.unsigned_abs() > unit.unsigned_abs());
    Ok(unit.map_or_else(|| "0s".to_owned(), |(unit, name)| format!("{}{name}", (nanoseconds / unit).abs())).into())
}
