//! Decides what type an unquoted scalar has, by the rules of go-yaml v2.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use go_template::strconv::format_float;

use super::encoding::replace_invalid_bytes;
use super::error::Problem;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Scalar<'a> {
    Null,
    Bool(bool),
    Int(i64),
    /// Only for what is too large for `Int`.
    Uint(u64),
    Float(f64),
    Str(Cow<'a, str>),
}

impl<'a> Scalar<'a> {
    pub(super) fn into_text(self) -> Cow<'a, str> {
        match self {
            Self::Null => "".into(),
            Self::Bool(value) => if value { "true" } else { "false" }.into(),
            Self::Int(value) => value.to_string().into(),
            Self::Uint(value) => value.to_string().into(),
            Self::Float(value) => short_float(value).into(),
            Self::Str(text) => text,
        }
    }

    fn tag_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "bool",
            Self::Int(_) | Self::Uint(_) => "int",
            Self::Float(_) => "float",
            Self::Str(_) => "str",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Tag {
    None,
    /// Also stands for quotes, and for any tag that go-yaml does not know.
    Str,
    Null,
    Bool,
    Int,
    Float,
    Timestamp,
    Binary,
    /// A string, unless it is the key `<<`. A bare `!` means the same.
    Merge,
}

impl Tag {
    pub(super) const PREFIX: &str = "tag:yaml.org,2002:";

    pub(super) fn from_uri(uri: &str) -> Self {
        match uri.strip_prefix(Self::PREFIX) {
            Some("null") => Self::Null,
            Some("bool") => Self::Bool,
            Some("int") => Self::Int,
            Some("float") => Self::Float,
            Some("timestamp") => Self::Timestamp,
            Some("binary") => Self::Binary,
            Some("merge") => Self::Merge,
            None if uri == "!" => Self::Merge,
            _ => Self::Str,
        }
    }
}

pub(super) fn resolve(text: &str, tag: Tag) -> Result<Scalar<'_>, Problem> {
    let wanted = match tag {
        Tag::None => return Ok(untagged(text)),
        Tag::Str | Tag::Merge => return Ok(Scalar::Str(text.into())),
        Tag::Timestamp if is_timestamp(text) => return Ok(Scalar::Str(text.into())),
        Tag::Binary => return binary(text),
        Tag::Timestamp => "timestamp",
        Tag::Null => "null",
        Tag::Bool => "bool",
        Tag::Int => "int",
        Tag::Float => "float",
    };
    match untagged(text) {
        Scalar::Int(value) if tag == Tag::Float => Ok(Scalar::Float(value as f64)),
        scalar if scalar.tag_name() == wanted => Ok(scalar),
        scalar => Err(Problem::WrongTag { text: text.to_owned(), found: scalar.tag_name(), wanted }),
    }
}

fn untagged(text: &str) -> Scalar<'_> {
    let typed = match text.as_bytes().first() {
        Some(b'0'..=b'9' | b'+' | b'-' | b'.') => number(text),
        _ if text.len() > "false".len() => None,
        _ => match text {
            "" | "~" | "null" | "Null" | "NULL" => Some(Scalar::Null),
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
                Some(Scalar::Bool(true))
            }
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
                Some(Scalar::Bool(false))
            }
            _ => None,
        },
    };
    typed.unwrap_or(Scalar::Str(text.into()))
}

fn number(text: &str) -> Option<Scalar<'static>> {
    match text {
        ".nan" | ".NaN" | ".NAN" => return Some(Scalar::Float(f64::NAN)),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => return Some(Scalar::Float(f64::INFINITY)),
        "-.inf" | "-.Inf" | "-.INF" => return Some(Scalar::Float(f64::NEG_INFINITY)),
        _ => {}
    }
    let bare = if text.contains('_') {
        // After a leading dot go-yaml leaves underscores to Go, which wants each between two digits.
        let digit_at = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
        if text.starts_with('.') && !text.match_indices('_').all(|(at, _)| digit_at(at - 1) && digit_at(at + 1)) {
            return None;
        }
        Cow::Owned(text.replace('_', ""))
    } else {
        Cow::Borrowed(text)
    };
    // Rust reads the same decimal forms as go-yaml, and words for infinity, which are not finite.
    integer(&bare).or_else(|| bare.parse().ok().filter(|float: &f64| float.is_finite()).map(Scalar::Float))
}

fn integer(text: &str) -> Option<Scalar<'static>> {
    // go-yaml tries binary a second time, and then takes a sign after the prefix.
    if let Some(signed) = text.strip_prefix("0b").filter(|rest| rest.starts_with(['+', '-'])) {
        return i64::from_str_radix(signed, 2).ok().map(Scalar::Int);
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    let value = if text.starts_with('-') { -i128::from(magnitude) } else { i128::from(magnitude) };
    i64::try_from(value).ok().map(Scalar::Int).or((unsigned.len() == text.len()).then_some(Scalar::Uint(magnitude)))
}

fn binary(text: &str) -> Result<Scalar<'static>, Problem> {
    let config = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    let bytes = GeneralPurpose::new(&base64::alphabet::STANDARD, config).decode(text.replace(['\r', '\n'], ""));
    Ok(Scalar::Str(replace_invalid_bytes(&bytes.map_err(|_| Problem::BadBinary)?).into()))
}

/// Whether a string would be read back as something else, by go-yaml or by a stricter YAML 1.1 reader.
pub(super) fn needs_quotes(text: &str) -> bool {
    !matches!(untagged(text), Scalar::Str(_)) || is_timestamp(text) || is_base_60(text)
}

/// `22:22` and the like.
fn is_base_60(text: &str) -> bool {
    let text = text.strip_prefix(['+', '-']).unwrap_or(text);
    if !text.starts_with(|first: char| first.is_ascii_digit()) {
        return false;
    }
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_');
    let is_sixtieth = |part: &str| matches!(part.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']);
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    whole.split_once(':').is_some_and(|(first, rest)| is_digits(first) && rest.split(':').all(is_sixtieth))
        && is_digits(fraction)
}

/// A date, a date and a time, or a date, `T`, a time and a zone. Fields after the year may have one digit.
fn is_timestamp(text: &str) -> bool {
    fn fields<const N: usize>(text: &str, separator: char) -> Option<[i8; N]> {
        let field = |text: &str| text.parse().ok().filter(|_| text.len() <= 2 && is_digits(text));
        text.split(separator).map(field).collect::<Option<Vec<_>>>()?.try_into().ok()
    }
    fn is_digits(text: &str) -> bool {
        !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
    }
    fn is_time(text: &str) -> bool {
        let (clock, fraction) = text.split_once(['.', ',']).unwrap_or((text, "0"));
        matches!(fields(clock, ':'), Some([..24, ..60, ..60])) && is_digits(fraction)
    }
    fn is_zoned_time(text: &str) -> bool {
        let is_offset = |offset: &str| offset.len() == 5 && matches!(fields(offset, ':'), Some([..=24, ..=60]));
        text.strip_suffix('Z').is_some_and(is_time)
            || text.split_once(['+', '-']).is_some_and(|(time, offset)| is_time(time) && is_offset(offset))
    }

    if text.as_bytes().get(4) != Some(&b'-') || !is_digits(&text[..4]) {
        return false;
    }
    let (date, time) = text[5..].split_at(text[5..].find(['T', 't', ' ']).unwrap_or(text.len() - 5));
    let date = text[..4].parse().ok().zip(fields(date, '-'));
    date.is_some_and(|(year, [month, day])| jiff::civil::Date::new(year, month, day).is_ok())
        && match time.as_bytes().first() {
            None => true,
            Some(b' ') => is_time(time.trim_start_matches(' ')),
            Some(_) => is_zoned_time(&time[1..]),
        }
}

/// A float that stands where a string is wanted keeps only the digits of a 32-bit one.
fn short_float(number: f64) -> String {
    format_float((number as f32).to_string().parse().unwrap_or(number), b'g', None)
}
