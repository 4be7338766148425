//! The loose conversions that Sprig applies to arguments. What cannot be converted is zero, not an error.

use go_template::{Budget, Error, List, Str, Type, Value, fmt, strconv};

/// `cast.ToInt64`. A string is read as a Go literal, so `"010"` is 8.
pub(crate) fn to_int(value: &Value) -> i64 {
    match value {
        Value::Bool(truth) => (*truth).into(),
        Value::Float(number) => truncate(*number),
        Value::String(text) => strconv::parse_int(without_zero_fraction(text), 0).unwrap_or(0),
        _ => plain_integer(value) as i64,
    }
}

/// `cast.ToFloat64`.
pub(crate) fn to_float(value: &Value) -> f64 {
    match value {
        Value::Bool(truth) => (*truth).into(),
        Value::Float(number) => *number,
        Value::String(text) => strconv::parse_float(text).unwrap_or(0.0),
        _ => plain_integer(value) as f64,
    }
}

/// `cast` knows months and weekdays, but not durations.
fn plain_integer(value: &Value) -> i128 {
    value.as_integer().filter(|_| value.type_name() != "time.Duration").unwrap_or(0)
}

/// Go leaves a conversion that overflows to the processor. This is what x86-64 does.
fn truncate(number: f64) -> i64 {
    if (i64::MIN as f64..i64::MAX as f64).contains(&number) { number as i64 } else { i64::MIN }
}

fn without_zero_fraction(text: &[u8]) -> &[u8] {
    let mut has_zero = false;
    for (index, byte) in text.iter().enumerate().rev() {
        match byte {
            b'.' if has_zero => return &text[..index],
            b'.' => {}
            b'0' => has_zero = true,
            _ => break,
        }
    }
    text
}

/// `toString`: like `%v`, but bytes are text.
pub(crate) fn to_str(value: &Value, budget: &Budget) -> Result<Str, Error> {
    match value {
        Value::Bytes(bytes) => budget.reserve(bytes.len()).map(|()| bytes[..].into()),
        _ => fmt::to_str(value, budget),
    }
}

/// `toStrings`: the elements that are not nil, or the value alone if it is no list.
pub(crate) fn to_strs(value: &Value, budget: &Budget) -> Result<Vec<Str>, Error> {
    let list = to_list(value, budget)?.unwrap_or_else(|| vec![value.clone()].into());
    budget.spend(list.len())?;
    budget.reserve(list.len() * size_of::<Value>())?;
    list.iter().filter(|item| !item.is_nil()).map(|item| to_str(item, budget)).collect()
}

/// Any kind of slice as a [`List`].
pub(crate) fn to_list(value: &Value, budget: &Budget) -> Result<Option<List>, Error> {
    static BYTES: Type = Type::plain("[]uint8", go_template::Element::Other);
    Ok(match value {
        Value::List(list) => Some(list.clone()),
        Value::Bytes(bytes) => {
            budget.spend(bytes.len())?;
            budget.reserve(bytes.len() * size_of::<Value>())?;
            Some(List::typed(&BYTES, bytes.iter().copied().map(Value::Uint8).collect()))
        }
        _ => None,
    })
}

/// A `[]string`.
pub(crate) fn strings(items: impl IntoIterator<Item = impl Into<Value>>) -> Value {
    List::typed(&Type::STRINGS, items.into_iter().map(Into::into).collect()).into()
}

/// How Go reports the use of a nil that Sprig did not expect.
pub(crate) fn nil_dereference() -> Error {
    Error::new("runtime error: invalid memory address or nil pointer dereference")
}
