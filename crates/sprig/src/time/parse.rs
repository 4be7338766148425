//! `time.ParseInLocation`, in the local zone.

use std::fmt::Write;

use super::instant::{DAY_SECONDS, Time, month_start};
use super::layout::{Element, MONTHS, Name, Padding, Unit, WEEKDAYS, chunks};
use super::zone::Zone;

/// Why an element could not be read.
enum Fault {
    Mismatch,
    OutOfRange(&'static str),
}

/// What has been read so far.
#[derive(Default)]
struct Fields<'a> {
    rest: &'a [u8],
    year: i64,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    hour: i64,
    minute: i64,
    second: i64,
    nanosecond: u32,
    is_afternoon: Option<bool>,
    is_utc: bool,
    offset: Option<i32>,
    zone_name: &'a [u8],
}

/// The error is Go's message.
pub(super) fn parse(layout: &[u8], text: &[u8]) -> Result<Time, String> {
    let failure = |problem: &str| format!("parsing time {}: {problem}", quote(text));
    let mismatch = |found: &[u8], wanted: &[u8]| {
        format!("parsing time {} as {}: cannot parse {} as {}", quote(text), quote(layout), quote(found), quote(wanted))
    };
    let mut fields = Fields { rest: text, ..Fields::default() };
    let mut chunks = chunks(layout).peekable();
    while let Some(chunk) = chunks.next() {
        fields.literal(chunk.literal).ok_or_else(|| mismatch(fields.rest, chunk.literal))?;
        let Some((element, spelling)) = chunk.element else { break };
        let before = fields.rest;
        fields.element(element, spelling).map_err(|fault| match fault {
            Fault::Mismatch => mismatch(before, spelling),
            Fault::OutOfRange(name) => failure(&format!("{name} out of range")),
        })?;
        // Seconds may have a fraction even where the layout shows none.
        let fraction_is_next = matches!(chunks.peek().and_then(|chunk| chunk.element), Some((Element::Fraction, _)));
        if matches!(element, Element::Number(Unit::Second, _)) && !fraction_is_next {
            fields.fraction(usize::MAX);
        }
    }
    if !fields.rest.is_empty() {
        return Err(failure(&format!("extra text: {}", quote(fields.rest))));
    }
    fields.into_time().map_err(failure)
}

/// The `time` package's own way of quoting, which escapes every byte that is not printable ASCII.
pub(super) fn quote(text: &[u8]) -> String {
    let mut quoted = String::from('"');
    for &byte in text {
        // Writing to a `String` cannot fail.
        let _ = match byte {
            b'"' | b'\\' => write!(quoted, "\\{}", char::from(byte)),
            b' '..=0x7f => quoted.write_char(byte.into()),
            _ => write!(quoted, "\\x{byte:02x}"),
        };
    }
    quoted + "\""
}

fn count_digits(text: &[u8], max: usize) -> usize {
    text.iter().take(max).take_while(|byte| byte.is_ascii_digit()).count()
}

impl Fields<'_> {
    fn eat(&mut self, prefix: &[u8]) -> bool {
        self.rest.strip_prefix(prefix).inspect(|rest| self.rest = rest).is_some()
    }

    /// A run of spaces matches any run of spaces, or the end.
    fn literal(&mut self, literal: &[u8]) -> Option<()> {
        for run in literal.chunk_by(|a, b| *a == b' ' && *b == b' ') {
            if run[0] == b' ' {
                self.rest.first().is_none_or(|&next| next == b' ').then_some(())?;
                while self.eat(b" ") {}
            } else {
                self.eat(run).then_some(())?;
            }
        }
        Some(())
    }

    fn digits(&mut self, min: usize, max: usize) -> Result<i64, Fault> {
        let (digits, rest) = self.rest.split_at(count_digits(self.rest, max));
        self.rest = rest;
        if digits.len() < min {
            return Err(Fault::Mismatch);
        }
        Ok(digits.iter().fold(0, |number, digit| number * 10 + i64::from(digit - b'0')))
    }

    fn name(&mut self, names: &[&str], form: Name) -> Result<i64, Fault> {
        let begins =
            |name: &str| self.rest.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name.as_bytes()));
        let index = names.iter().position(|name| begins(form.of(name))).ok_or(Fault::Mismatch)?;
        self.rest = &self.rest[form.of(names[index]).len()..];
        Ok(index as i64)
    }

    fn element(&mut self, element: Element, spelling: &[u8]) -> Result<(), Fault> {
        match element {
            Element::Number(unit, padding) => self.number(unit, padding)?,
            Element::Year => self.year = self.digits(4, 4)?,
            Element::Month(form) => self.month = Some(1 + self.name(&MONTHS, form)?),
            Element::Weekday(form) => _ = self.name(&WEEKDAYS, form)?,
            Element::Meridiem => {
                let morning = if spelling == b"PM" { b"AM" } else { b"am" };
                self.is_afternoon = Some(self.eat(spelling));
                if self.is_afternoon == Some(false) && !self.eat(morning) {
                    return Err(Fault::Mismatch);
                }
            }
            Element::ZoneName if self.eat(b"UTC") => self.is_utc = true,
            Element::ZoneName => {
                (self.zone_name, self.rest) = self.rest.split_at(zone_name_len(self.rest).ok_or(Fault::Mismatch)?)
            }
            Element::Offset if spelling[0] == b'Z' && self.eat(b"Z") => self.is_utc = true,
            Element::Offset => self.offset(spelling)?,
            Element::Fraction if spelling[1] == b'9' => _ = self.fraction(usize::MAX),
            Element::Fraction if self.fraction(spelling.len() - 1) == spelling.len() - 1 => {}
            Element::Fraction => return Err(Fault::Mismatch),
        }
        Ok(())
    }

    fn number(&mut self, unit: Unit, padding: Padding) -> Result<(), Fault> {
        if padding == Padding::Spaces {
            (1..unit.width()).for_each(|_| _ = self.eat(b" "));
        }
        let is_fixed = padding == Padding::Zeros && unit != Unit::Hour;
        let number = self.digits(if is_fixed { unit.width() } else { 1 }, unit.width())?;
        let within =
            |low, high, name| if (low..=high).contains(&number) { Ok(number) } else { Err(Fault::OutOfRange(name)) };
        match unit {
            Unit::YearOfCentury => self.year = number + if number < 69 { 2000 } else { 1900 },
            Unit::Month => self.month = Some(within(1, 12, "month")?),
            Unit::Day => self.day = Some(number),
            Unit::DayOfYear => self.day_of_year = Some(number),
            Unit::Hour => self.hour = within(0, 23, "hour")?,
            Unit::HourOfHalfDay => self.hour = within(0, 12, "hour")?,
            Unit::Minute => self.minute = within(0, 59, "minute")?,
            Unit::Second => self.second = within(0, 59, "second")?,
        }
        Ok(())
    }

    /// Reads a point and up to `max` digits, if they are there, and returns how many digits.
    fn fraction(&mut self, max: usize) -> usize {
        let [b'.' | b',', after @ ..] = self.rest else { return 0 };
        let (digits, rest) = after.split_at(count_digits(after, max));
        if !digits.is_empty() {
            let padded = digits.iter().chain(std::iter::repeat(&b'0')).take(9);
            self.nanosecond = padded.fold(0, |number, digit| number * 10 + u32::from(digit - b'0'));
            self.rest = rest;
        }
        digits.len()
    }

    fn offset(&mut self, spelling: &[u8]) -> Result<(), Fault> {
        let sign = [(b"+", 1), (b"-", -1)].into_iter().find(|(sign, _)| self.eat(*sign)).ok_or(Fault::Mismatch)?.1;
        let parts = [
            (3600, 24, "time zone offset hour"),
            (60, 60, "time zone offset minute"),
            (1, 60, "time zone offset second"),
        ];
        let (mut seconds, mut fault) = (0, None);
        for (index, (unit, max, name)) in
            parts.into_iter().enumerate().take(spelling.iter().filter(|byte| byte.is_ascii_digit()).count() / 2)
        {
            if index > 0 && spelling.contains(&b':') && !self.eat(b":") {
                return Err(Fault::Mismatch);
            }
            let number = self.digits(2, 2)?;
            fault = (number > max).then_some(Fault::OutOfRange(name)).or(fault);
            seconds += number as i32 * unit;
        }
        self.offset = Some(sign * seconds);
        fault.map_or(Ok(()), Err)
    }

    /// The Unix time at which the date begins in UTC.
    fn midnight(&self) -> Result<i64, &'static str> {
        let start = |month| month_start(self.year, month);
        let Some(day_of_year) = self.day_of_year else {
            let month = self.month.unwrap_or(1);
            let midnight = start(month) + (self.day.unwrap_or(1) - 1) * DAY_SECONDS;
            return if (start(month)..start(month + 1)).contains(&midnight) {
                Ok(midnight)
            } else {
                Err("day out of range")
            };
        };
        let midnight = start(1) + (day_of_year - 1) * DAY_SECONDS;
        let month = (1..=12)
            .find(|&month| (start(month)..start(month + 1)).contains(&midnight))
            .ok_or("day-of-year out of range")?;
        if self.month.is_some_and(|given| given != month) {
            return Err("day-of-year does not match month");
        }
        if self.day.is_some_and(|given| start(month) + (given - 1) * DAY_SECONDS != midnight) {
            return Err("day-of-year does not match day");
        }
        Ok(midnight)
    }

    fn into_time(self) -> Result<Time, &'static str> {
        let hour = match (self.is_afternoon, self.hour) {
            (Some(true), hour @ ..12) => hour + 12,
            (Some(false), 12) => 0,
            (_, hour) => hour,
        };
        let wall = self.midnight()? + hour * 3600 + self.minute * 60 + self.second;
        let (nanosecond, name) = (self.nanosecond, self.zone_name);
        let is_local = |seconds| name.is_empty() || *Zone::Local.rule_at(seconds).abbreviation == *name;
        let local = Time::from_wall(wall, nanosecond, Zone::Local);
        Ok(match self.offset {
            _ if self.is_utc => Time { seconds: wall, nanosecond, zone: Zone::Utc },
            Some(offset) => {
                let seconds = wall - i64::from(offset);
                let fits_local = Zone::Local.rule_at(seconds).offset == offset && is_local(seconds);
                Time {
                    seconds,
                    nanosecond,
                    zone: if fits_local { Zone::Local } else { Zone::Fixed { name: name.into(), offset } },
                }
            }
            None if is_local(local.seconds) => local,
            // Go takes the time for UTC under an unknown name, even for `GMT+3`, whose offset only shows in print.
            None => {
                let hours = name.strip_prefix(b"GMT").and_then(|hours| go_template::strconv::parse_int(hours, 10));
                Time {
                    seconds: wall,
                    nanosecond,
                    zone: Zone::Fixed { name: name.into(), offset: hours.unwrap_or(0) as i32 * 3600 },
                }
            }
        })
    }
}

/// The length of what looks like the name of a zone: `CET`, `CEST`, `GMT+3` or `-03`.
fn zone_name_len(text: &[u8]) -> Option<usize> {
    let signed_hours = |text: &[u8]| {
        let [b'+' | b'-', digits @ ..] = text else { return None };
        let len = count_digits(digits, 8);
        go_template::strconv::parse_uint(&digits[..len], 10).filter(|&hours| hours < 24).map(|_| 1 + len)
    };
    match text {
        [] | [_] | [_, _] => None,
        _ if text.starts_with(b"ChST") || text.starts_with(b"MeST") => Some(4),
        [b'G', b'M', b'T', rest @ ..] => Some(3 + signed_hours(rest).unwrap_or(0)),
        [b'+' | b'-', ..] => signed_hours(text),
        _ => {
            let name = &text[..text.iter().take(6).take_while(|byte| byte.is_ascii_uppercase()).count()];
            matches!(name, [_, _, _] | [_, _, _, b'T'] | [_, _, _, _, b'T'] | b"WITA").then_some(name.len())
        }
    }
}
