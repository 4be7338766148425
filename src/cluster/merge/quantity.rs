//! Compares resource quantities by value: the server stores `1000m` as `1`, and `1024Mi` as `1Gi`.

use std::cmp::Ordering;

use serde_json::Value;

pub fn same(a: &Value, b: &Value) -> bool {
    compare(a, b) == Some(Ordering::Equal)
}

pub fn is_less(a: &Value, b: &Value) -> bool {
    compare(a, b) == Some(Ordering::Less)
}

fn compare(a: &Value, b: &Value) -> Option<Ordering> {
    let nanos = |value: &Value| match value {
        Value::String(text) => nanos(text.trim()),
        Value::Number(number) => nanos(&number.to_string()),
        _ => None,
    };
    Some(nanos(a)?.cmp(&nanos(b)?))
}

/// A quantity such as `64Mi` or `1G` in whole units, rounded down.
pub fn parse(text: &str) -> Option<usize> {
    (nanos(text)? / 1_000_000_000).try_into().ok()
}

/// `None` where the text is no quantity or is out of range. The server then decides.
fn nanos(text: &str) -> Option<i128> {
    let (number, suffix) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: i128 = [whole, fraction].concat().parse().ok()?;
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().position(|known| *known == suffix);
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().position(|known| *known == suffix);
    let (digits, exponent) = match (decimal, binary) {
        (Some(step), _) => (digits, 3 * step as i32),
        (_, Some(step)) => (digits.checked_mul(1 << (10 * (step + 1)))?, 9),
        _ => (digits, i32::from(suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?) + 9),
    };
    let exponent = exponent.checked_sub(i32::try_from(fraction.len()).ok()?)?;
    let scale = 10_i128.checked_pow(exponent.unsigned_abs())?;
    if exponent >= 0 { digits.checked_mul(scale) } else { (digits % scale == 0).then(|| digits / scale) }
}
