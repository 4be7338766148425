//! Times, durations, months, weekdays and locations as templates see them.

use go_template::Param::{self, Int, Integer, Named};
use go_template::{Args, Error, Function, Json, Object, Str, Value};
use jiff::civil::DateTime;

use super::duration::{Duration, HOUR, MINUTE, SECOND};
use super::instant::Time;
use super::layout::{MONTHS, WEEKDAYS, format};
use super::zone::Zone;
use super::{TIME, charge_layout};
use crate::Outcome;

const DURATION: &[Param] = &[Integer("time.Duration")];
const RFC_3339_NANO: &[u8] = b"2006-01-02T15:04:05.999999999Z07:00";
const STRING: Function =
    Function::new("String", &[], |ev, args| Ok(go_template::fmt::to_str(&args[0], ev.budget())?.into()));

static TIME_METHODS: &[Function] = &[
    Function::new("Format", &[Param::String], |ev, args| {
        charge_layout(args.str(1), ev.budget())?;
        Ok(format(time(args), args.str(1)).into())
    }),
    STRING,
    Function::new("Unix", &[], |_, args| Ok(Value::Int64(time(args).seconds))),
    Function::new("UnixMilli", &[], |_, args| Ok(Value::Int64(time(args).nanoseconds().div_euclid(1_000_000) as i64))),
    Function::new("UnixMicro", &[], |_, args| Ok(Value::Int64(time(args).nanoseconds().div_euclid(1_000) as i64))),
    Function::new("UnixNano", &[], |_, args| Ok(Value::Int64(time(args).nanoseconds() as i64))),
    Function::new("Year", &[], |_, args| Ok(Value::Int(time(args).reading().year))),
    Function::new("Month", &[], |_, args| Ok(Value::object(Month(civil(args).month())))),
    Function::new("Day", &[], |_, args| Ok(Value::Int(civil(args).day().into()))),
    Function::new("YearDay", &[], |_, args| Ok(Value::Int(civil(args).day_of_year().into()))),
    Function::new("Weekday", &[], |_, args| Ok(Value::object(Weekday(civil(args).weekday().to_sunday_zero_offset())))),
    Function::new("Hour", &[], |_, args| Ok(Value::Int(civil(args).hour().into()))),
    Function::new("Minute", &[], |_, args| Ok(Value::Int(civil(args).minute().into()))),
    Function::new("Second", &[], |_, args| Ok(Value::Int(civil(args).second().into()))),
    Function::new("Nanosecond", &[], |_, args| Ok(Value::Int(time(args).nanosecond.into()))),
    Function::new("IsZero", &[], |_, args| Ok((time(args).since(&Time::ZERO).0 == 0).into())),
    Function::new("IsDST", &[], |_, args| Ok(time(args).reading().rule.is_daylight_saving.into())),
    Function::new("UTC", &[], |_, args| in_zone(args, Zone::Utc)),
    Function::new("Local", &[], |_, args| in_zone(args, Zone::Local)),
    Function::new("Location", &[], |_, args| Ok(Value::object(time(args).zone.clone()))),
    Function::new("In", &[Named("*time.Location")], |_, args| {
        in_zone(
            args,
            args[1].downcast().cloned().ok_or_else(|| Error::new("time: missing Location in call to Time.In"))?,
        )
    }),
    Function::new("Add", DURATION, |_, args| Ok(Value::object(time(args).plus(args.int(1).into())))),
    Function::new("AddDate", &[Int, Int, Int], |_, args| {
        Ok(Value::object(time(args).plus_date(args.int(1), args.int(2), args.int(3))))
    }),
    Function::new("Truncate", DURATION, |_, args| round(args, 0)),
    Function::new("Round", DURATION, |_, args| round(args, args.int(1) / 2)),
    Function::new("Sub", &[TIME], |_, args| Ok(Value::object(difference(args)))),
    Function::new("Compare", &[TIME], |_, args| Ok(Value::Int(difference(args).0.signum()))),
    Function::new("After", &[TIME], |_, args| Ok((difference(args).0 > 0).into())),
    Function::new("Before", &[TIME], |_, args| Ok((difference(args).0 < 0).into())),
    Function::new("Equal", &[TIME], |_, args| Ok((difference(args).0 == 0).into())),
];

static DURATION_METHODS: &[Function] = &[
    STRING,
    Function::new("Hours", &[], |_, args| Ok(duration(args, 0).in_units(HOUR).into())),
    Function::new("Minutes", &[], |_, args| Ok(duration(args, 0).in_units(MINUTE).into())),
    Function::new("Seconds", &[], |_, args| Ok(duration(args, 0).in_units(SECOND).into())),
    Function::new("Milliseconds", &[], |_, args| Ok(Value::Int64(args.int(0) / 1_000_000))),
    Function::new("Microseconds", &[], |_, args| Ok(Value::Int64(args.int(0) / 1_000))),
    Function::new("Nanoseconds", &[], |_, args| Ok(Value::Int64(args.int(0)))),
    Function::new("Abs", &[], |_, args| Ok(Value::object(Duration(args.int(0).saturating_abs())))),
    Function::new("Round", DURATION, |_, args| Ok(Value::object(duration(args, 0).round(duration(args, 1))))),
    Function::new("Truncate", DURATION, |_, args| Ok(Value::object(duration(args, 0).truncate(duration(args, 1))))),
];

static ONLY_STRING: &[Function] = &[STRING];

fn time(args: Args<'_>) -> &Time {
    args.object(0)
}

fn civil(args: Args<'_>) -> DateTime {
    time(args).reading().civil
}

fn duration(args: Args<'_>, index: usize) -> Duration {
    Duration(args.int(index))
}

fn difference(args: Args<'_>) -> Duration {
    time(args).since(args.object(1))
}

fn in_zone(args: Args<'_>, zone: Zone) -> Outcome {
    Ok(Value::object(Time { zone, ..*time(args) }))
}

/// Adds `bias`, and goes down to a multiple of the duration counted from the year 1.
fn round(args: Args<'_>, bias: i64) -> Outcome {
    let (unit, bias) = (i128::from(args.int(1)), i128::from(bias));
    if unit <= 0 {
        return Ok(args[0].clone());
    }
    let elapsed = time(args).nanoseconds() - Time::ZERO.nanoseconds();
    Ok(Value::object(time(args).plus(bias - (elapsed + bias).rem_euclid(unit))))
}

impl Object for Time {
    fn type_name(&self) -> &'static str {
        "time.Time"
    }

    fn methods(&self) -> &'static [Function] {
        TIME_METHODS
    }

    fn string(&self) -> Option<Str> {
        Some(format(self, b"2006-01-02 15:04:05.999999999 -0700 MST").into())
    }

    fn json(&self) -> Json {
        Json::Value(format(self, RFC_3339_NANO).into())
    }
}

impl Object for Duration {
    fn type_name(&self) -> &'static str {
        "time.Duration"
    }

    fn methods(&self) -> &'static [Function] {
        DURATION_METHODS
    }

    fn string(&self) -> Option<Str> {
        Some(self.to_string().into())
    }

    fn underlying(&self) -> Option<Value> {
        Some(Value::Int64(self.0))
    }
}

impl Object for Zone {
    fn type_name(&self) -> &'static str {
        "*time.Location"
    }

    fn methods(&self) -> &'static [Function] {
        ONLY_STRING
    }

    fn string(&self) -> Option<Str> {
        Some(self.name())
    }
}

/// January is 1.
#[derive(Debug)]
struct Month(i8);

impl Object for Month {
    fn type_name(&self) -> &'static str {
        "time.Month"
    }

    fn methods(&self) -> &'static [Function] {
        ONLY_STRING
    }

    fn string(&self) -> Option<Str> {
        Some(MONTHS[self.0 as usize - 1].into())
    }

    fn underlying(&self) -> Option<Value> {
        Some(Value::Int(self.0.into()))
    }
}

/// Sunday is 0.
#[derive(Debug)]
struct Weekday(i8);

impl Object for Weekday {
    fn type_name(&self) -> &'static str {
        "time.Weekday"
    }

    fn methods(&self) -> &'static [Function] {
        ONLY_STRING
    }

    fn string(&self) -> Option<Str> {
        Some(WEEKDAYS[self.0 as usize].into())
    }

    fn underlying(&self) -> Option<Value> {
        Some(Value::Int(self.0.into()))
    }
}
