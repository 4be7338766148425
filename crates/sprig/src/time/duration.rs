//! `time.Duration`.

use std::fmt;

use super::parse::quote;

const MICROSECOND: i64 = 1_000;
const MILLISECOND: i64 = 1_000 * MICROSECOND;
pub(super) const SECOND: i64 = 1_000 * MILLISECOND;
pub(super) const MINUTE: i64 = 60 * SECOND;
pub(super) const HOUR: i64 = 60 * MINUTE;

/// Why text is not a duration. It prints as Go's error does.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("time: {problem} duration {quoted}")]
pub struct DurationError {
    problem: String,
    quoted: String,
}

/// `time.ParseDuration`: the nanoseconds in text such as `1h30m` or `-1.5s`.
pub fn parse_duration(text: &str) -> Result<i64, DurationError> {
    let shown = |text: &str| quote(&text.as_bytes()[..text.len().min(1 << 10)]);
    let error = |problem: &str| DurationError { problem: problem.to_owned(), quoted: shown(text) };
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    match rest {
        "0" => return Ok(0),
        "" => return Err(error("invalid")),
        _ => {}
    }
    let mut total = 0_u64;
    while !rest.is_empty() {
        let whole = take(&mut rest, |character| character.is_ascii_digit());
        let fraction = rest.strip_prefix('.').map_or("", |after| {
            rest = after;
            take(&mut rest, |character| character.is_ascii_digit())
        });
        if whole.is_empty() && fraction.is_empty() {
            return Err(error("invalid"));
        }
        let whole: u64 = if whole.is_empty() { 0 } else { whole.parse().map_err(|_| error("invalid"))? };
        let unit = match take(&mut rest, |character| character != '.' && !character.is_ascii_digit()) {
            "ns" => 1,
            "us" | "\u{b5}s" | "\u{3bc}s" => MICROSECOND,
            "ms" => MILLISECOND,
            "s" => SECOND,
            "m" => MINUTE,
            "h" => HOUR,
            "" => return Err(error("missing unit in")),
            other => return Err(error(&format!("unknown unit {} in", shown(other)))),
        };
        let part =
            whole.checked_mul(unit.unsigned_abs()).and_then(|part| part.checked_add(fraction_of(unit, fraction)));
        total = part.and_then(|part| total.checked_add(part)).ok_or_else(|| error("invalid"))?;
    }
    let signed = if text.starts_with('-') { 0_i64.checked_sub_unsigned(total) } else { total.try_into().ok() };
    signed.ok_or_else(|| error("invalid"))
}

fn take<'a>(text: &mut &'a str, belongs: fn(char) -> bool) -> &'a str {
    let (taken, rest) = text.split_at(text.find(|character| !belongs(character)).unwrap_or(text.len()));
    *text = rest;
    taken
}

/// In floating point, so that it rounds as Go does.
fn fraction_of(unit: i64, digits: &str) -> u64 {
    let (mut numerator, mut scale) = (0_i64, 1.0);
    for digit in digits.bytes() {
        let Some(longer) = numerator.checked_mul(10).and_then(|tens| tens.checked_add((digit - b'0').into())) else {
            break;
        };
        (numerator, scale) = (longer, scale * 10.0);
    }
    (numerator as f64 * (unit as f64 / scale)) as u64
}

/// A number of nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Duration(pub i64);

impl Duration {
    pub fn saturating(nanoseconds: i128) -> Duration {
        Duration(nanoseconds.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }

    /// To the nearest multiple, with a half going away from zero.
    pub fn round(self, Duration(unit): Duration) -> Duration {
        if unit <= 0 {
            return self;
        }
        let (value, unit) = (i128::from(self.0), i128::from(unit));
        Duration::saturating((value + value.signum() * (unit / 2)) / unit * unit)
    }

    pub fn truncate(self, Duration(unit): Duration) -> Duration {
        if unit <= 0 { self } else { Duration(self.0 - self.0 % unit) }
    }

    pub fn in_units(self, unit: i64) -> f64 {
        (self.0 / unit) as f64 + (self.0 % unit) as f64 / unit as f64
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = i128::from(self.0).abs();
        let [hour, minute] = [HOUR, MINUTE].map(i128::from);
        if self.0 < 0 {
            f.write_str("-")?;
        }
        if total >= hour {
            write!(f, "{}h", total / hour)?;
        }
        if total >= minute {
            write!(f, "{}m", total % hour / minute)?;
        }
        let (places, name) = match total {
            1..1_000 => (0, "ns"),
            1_000..1_000_000 => (3, "\u{b5}s"),
            1_000_000..1_000_000_000 => (6, "ms"),
            _ => (9, "s"),
        };
        let unit = 10_i128.pow(places as u32);
        let fraction = format!(".{:0places$}", total % unit);
        write!(f, "{}{}{name}", total % minute / unit, fraction.trim_end_matches('0').trim_end_matches('.'))
    }
}
