//! The parts of Go's `strconv` that decide how numbers and quoted strings are read and written.

use std::fmt::Write;

use unicode_properties::{GeneralCategoryGroup, UnicodeGeneralCategory};

use crate::utf8;

/// No `f64` has digits beyond this place, and Rust refuses a precision above `u16::MAX`.
const MAX_EXACT_DIGITS: usize = 1_100;

/// Two decimals of fewer digits than this are never the same `f64`.
const MIN_TIE_LEN: usize = 16;

/// `strconv.IsPrint`.
pub fn is_print(character: char) -> bool {
    if character.is_ascii() {
        return (' '..='~').contains(&character);
    }
    !matches!(character.general_category_group(), GeneralCategoryGroup::Separator | GeneralCategoryGroup::Other)
}

/// `strconv.Quote`.
pub fn quote(text: &[u8]) -> String {
    quote_with(text, '"', is_print)
}

pub(crate) fn quote_with(text: &[u8], delimiter: char, is_literal: impl Fn(char) -> bool) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    quoted.push(delimiter);
    for (character, bytes) in utf8::runes(text) {
        // Writing to a `String` cannot fail.
        let _ = match (character, bytes) {
            (_, [invalid @ 0x80..=0xff]) => write!(quoted, "\\x{invalid:02x}"),
            _ if character == delimiter || character == '\\' => write!(quoted, "\\{character}"),
            _ if is_literal(character) => quoted.write_char(character),
            ('\x07'..='\r', _) => write!(quoted, "\\{}", char::from(b"abtnvfr"[character as usize - 7])),
            (..='\x7f', _) => write!(quoted, "\\x{:02x}", character as u32),
            (..='\u{ffff}', _) => write!(quoted, "\\u{:04x}", character as u32),
            _ => write!(quoted, "\\U{:08x}", character as u32),
        };
    }
    quoted.push(delimiter);
    quoted
}

/// What an escape stands for: `\xff` is a byte, where `\u00ff` is a character.
pub(crate) enum Unescaped {
    Byte(u8),
    Char(char),
}

/// Takes one character or escape from the inside of a literal that `delimiter` encloses.
pub(crate) fn unescape(text: &mut &[u8], delimiter: u8) -> Option<Unescaped> {
    let (first, width) = utf8::decode(text)?;
    *text = &text[width..];
    if first != '\\' {
        return (first != char::from(delimiter)).then_some(Unescaped::Char(first));
    }
    let letter = *text.first()?;
    let mut number = |skip: usize, len: usize, radix: u32| {
        let digits = &text.split_off(..skip + len)?[skip..];
        digits.iter().try_fold(0, |sum, &digit| Some(sum * radix + char::from(digit).to_digit(radix)?))
    };
    match letter {
        b'x' => u8::try_from(number(1, 2, 16)?).ok().map(Unescaped::Byte),
        b'0'..=b'7' => u8::try_from(number(0, 3, 8)?).ok().map(Unescaped::Byte),
        b'u' => char::from_u32(number(1, 4, 16)?).map(Unescaped::Char),
        b'U' => char::from_u32(number(1, 8, 16)?).map(Unescaped::Char),
        _ => {
            *text = &text[1..];
            let control = b"abtnvfr".iter().position(|&name| name == letter).map(|index| index as u8 + 7);
            control.or((letter == b'\\' || letter == delimiter).then_some(letter)).map(Unescaped::Byte)
        }
    }
}

/// `strconv.ParseInt` for 64 bits. Base 0 reads the prefixes and underscores of Go's literals.
pub fn parse_int(text: &[u8], base: u32) -> Option<i64> {
    match text {
        [b'-', digits @ ..] => 0_i64.checked_sub_unsigned(parse_uint(digits, base)?),
        [b'+', digits @ ..] | digits => parse_uint(digits, base)?.try_into().ok(),
    }
}

/// `strconv.ParseUint` for 64 bits. Base 0 reads the prefixes and underscores of Go's literals.
pub fn parse_uint(text: &[u8], base: u32) -> Option<u64> {
    let (radix, digits) = match (base, text) {
        (0, [b'0', b'x' | b'X', digits @ ..]) => (16, digits),
        (0, [b'0', b'o' | b'O', digits @ ..]) => (8, digits),
        (0, [b'0', b'b' | b'B', digits @ ..]) => (2, digits),
        (0, [b'0', ..]) => (8, text),
        (0, _) => (10, text),
        (2..=36, _) => (base, text),
        _ => return None,
    };
    if digits.is_empty() || (text.contains(&b'_') && !(base == 0 && underscores_separate_digits(text))) {
        return None;
    }
    digits.iter().filter(|&&digit| digit != b'_').try_fold(0_u64, |sum, &digit| {
        sum.checked_mul(radix.into())?.checked_add(char::from(digit).to_digit(radix)?.into())
    })
}

/// Whether each underscore stands between two digits, or between a base prefix and a digit.
fn underscores_separate_digits(text: &[u8]) -> bool {
    let is_hex = matches!(text, [b'0', b'x' | b'X', ..]);
    let has_prefix = is_hex || matches!(text, [b'0', b'o' | b'O' | b'b' | b'B', ..]);
    let is_digit =
        |index: usize| text.get(index).is_some_and(|c| c.is_ascii_digit() || is_hex && c.is_ascii_hexdigit());
    memchr::memchr_iter(b'_', text).all(|at| at > 0 && (is_digit(at - 1) || has_prefix && at == 2) && is_digit(at + 1))
}

/// `strconv.ParseFloat` for 64 bits. A number that is too large is an error, not an infinity.
pub fn parse_float(text: &[u8]) -> Option<f64> {
    let (sign, unsigned) = match text {
        [b'-', rest @ ..] => (-1.0, rest),
        [b'+', rest @ ..] | rest => (1.0, rest),
    };
    if unsigned.eq_ignore_ascii_case(b"inf") || unsigned.eq_ignore_ascii_case(b"infinity") {
        return Some(sign * f64::INFINITY);
    }
    if text.eq_ignore_ascii_case(b"nan") {
        return Some(f64::NAN);
    }
    if !matches!(unsigned, [b'0'..=b'9' | b'.', ..]) || !underscores_separate_digits(unsigned) {
        return None;
    }
    let unsigned = str::from_utf8(unsigned).ok()?.replace('_', "");
    let magnitude = match unsigned.strip_prefix("0x").or(unsigned.strip_prefix("0X")) {
        Some(hex) => parse_hex_float(hex)?,
        None => unsigned.parse().ok()?,
    };
    magnitude.is_finite().then_some(sign * magnitude)
}

fn parse_hex_float(text: &str) -> Option<f64> {
    let (digits, exponent) = text.split_once(['p', 'P'])?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let mut exponent = i64::from(exponent.parse::<i32>().ok()?) - 4 * fraction.len() as i64;
    let mut mantissa = 0_u64;
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = u64::from(digit.to_digit(16)?);
        if mantissa >> 60 == 0 {
            mantissa = mantissa << 4 | digit;
        } else {
            // Digits that don't fit matter only to rounding.
            mantissa |= u64::from(digit != 0);
            exponent += 4;
        }
    }
    // Two factors, since the scale alone may be out of range when the product is not.
    let exponent = exponent.clamp(-2_000, 2_000) as i32;
    Some(mantissa as f64 * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2))
}

/// `strconv.FormatFloat` for 64 bits. `format` is one of `beEfgGxX`; no `precision` means the fewest digits.
pub fn format_float(number: f64, format: u8, precision: Option<usize>) -> String {
    if !number.is_finite() {
        let infinity = if number > 0.0 { "+Inf" } else { "-Inf" };
        return if number.is_nan() { "NaN" } else { infinity }.to_owned();
    }
    let magnitude = number.abs();
    let mut text = match format.to_ascii_lowercase() {
        b'b' => {
            let (mantissa, exponent) = decompose(magnitude);
            format!("{mantissa}p{exponent:+}")
        }
        b'e' => {
            let (digits, exponent) = decimal_digits(magnitude, precision);
            scientific(&digits, exponent)
        }
        b'f' => match precision {
            Some(places) => {
                let exact = places.min(MAX_EXACT_DIGITS);
                format!("{magnitude:.exact$}") + &"0".repeat(places - exact)
            }
            None => shortest_positional(magnitude),
        },
        b'x' => hexadecimal(magnitude, precision),
        _ => general(magnitude, precision),
    };
    if format.is_ascii_uppercase() {
        text.make_ascii_uppercase();
    }
    if number.is_sign_negative() {
        text.insert(0, '-');
    }
    text
}

/// The digits of `d.ddd` with `places` after the point, and the power of ten.
fn decimal_digits(magnitude: f64, places: Option<usize>) -> (String, i32) {
    let exact = places.map(|places| places.min(MAX_EXACT_DIGITS));
    let text = exact.map_or_else(|| shortest_scientific(magnitude), |exact| format!("{magnitude:.exact$e}"));
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    let padding = "0".repeat(places.unwrap_or(0) - exact.unwrap_or(0));
    (digits.replace('.', "") + &padding, exponent.parse().unwrap_or(0))
}

/// When a number lies just halfway between two shortest forms, Rust takes the upper and Go the even one:
/// `891560308144391.25` is `8.915603081443912e14`. Rust does round to even when it is given the length.
fn shortest_scientific(magnitude: f64) -> String {
    let shortest = format!("{magnitude:e}");
    match shortest.find('e') {
        Some(len @ MIN_TIE_LEN..) => {
            let even = format!("{magnitude:.0$e}", len - "d.".len());
            if even.parse() == Ok(magnitude) { even } else { shortest }
        }
        _ => shortest,
    }
}

fn shortest_positional(magnitude: f64) -> String {
    let text = magnitude.to_string();
    if text.len() < MIN_TIE_LEN {
        return text;
    }
    let (digits, exponent) = decimal_digits(magnitude, None);
    positional(&digits, exponent)
}

fn scientific(digits: &str, exponent: i32) -> String {
    let (first, rest) = digits.split_at(1);
    let point = if rest.is_empty() { "" } else { "." };
    format!("{first}{point}{rest}e{exponent:+03}")
}

fn general(magnitude: f64, precision: Option<usize>) -> String {
    if precision.is_none() && (1e-4..1e6).contains(&magnitude) {
        return shortest_positional(magnitude);
    }
    let precision = precision.map(|precision| precision.clamp(1, MAX_EXACT_DIGITS));
    let (digits, exponent) = decimal_digits(magnitude, precision.map(|precision| precision - 1));
    let digits = &digits[..digits.trim_end_matches('0').len().max(1)];
    if exponent < -4 || exponent >= precision.unwrap_or(6) as i32 {
        return scientific(digits, exponent);
    }
    positional(digits, exponent)
}

fn positional(digits: &str, exponent: i32) -> String {
    match usize::try_from(exponent).map(|exponent| exponent + 1) {
        Ok(whole) if digits.len() <= whole => format!("{digits:0<whole$}"),
        Ok(whole) => format!("{}.{}", &digits[..whole], &digits[whole..]),
        Err(_) => format!("0.{}{digits}", "0".repeat(exponent.unsigned_abs() as usize - 1)),
    }
}

/// The integer and the power of two whose product is `magnitude`.
fn decompose(magnitude: f64) -> (u64, i32) {
    let bits = magnitude.to_bits();
    match bits >> 52 {
        0 => (bits, -1074),
        biased => (bits & ((1 << 52) - 1) | 1 << 52, biased as i32 - 1075),
    }
}

fn hexadecimal(magnitude: f64, precision: Option<usize>) -> String {
    let (mut mantissa, mut exponent) = match decompose(magnitude) {
        (0, _) => (0, 0),
        (mantissa, exponent) => {
            let shift = mantissa.leading_zeros() - 11;
            (mantissa << shift, exponent + 52 - shift as i32)
        }
    };
    if let Some(places @ ..13) = precision {
        let unit = 1_u64 << (52 - 4 * places);
        let is_odd = u64::from(mantissa & unit != 0);
        mantissa = (mantissa + unit / 2 - 1 + is_odd) & !(unit - 1);
        if mantissa >> 53 != 0 {
            mantissa >>= 1;
            exponent += 1;
        }
    }
    let fraction = format!("{:013x}", mantissa & ((1 << 52) - 1));
    let fraction = fraction.trim_end_matches('0');
    let padding = "0".repeat(precision.map_or(0, |places| places.saturating_sub(fraction.len())));
    let point = if fraction.is_empty() && padding.is_empty() { "" } else { "." };
    format!("0x{}{point}{fraction}{padding}p{exponent:+03}", mantissa >> 52)
}
