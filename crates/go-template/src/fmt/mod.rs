//! Go's `fmt`: `Sprint`, `Sprintln` and `Sprintf`.
//!
//! Like Go's, these write a mistake in a format into the text. They fail only when the [`Budget`] runs out.

mod directive;
mod scalar;
mod value;

use crate::{Budget, Error, Str, Value};

/// `fmt.Sprintf`.
pub fn sprintf(format: &[u8], values: &[Value], budget: &Budget) -> Result<Vec<u8>, Error> {
    let mut printer = Printer::new(budget);
    printer.out.reserve(format.len() + 64);
    printer.format(format, values)?;
    Ok(printer.out)
}

/// `fmt.Sprint`, which puts a space between two values when neither is a string.
pub fn sprint(values: &[Value], budget: &Budget) -> Result<Vec<u8>, Error> {
    let mut printer = Printer::new(budget);
    for (index, value) in values.iter().enumerate() {
        if index > 0 && value.as_str().is_none() && values[index - 1].as_str().is_none() {
            printer.out.push(b' ');
        }
        printer.argument(value, 'v')?;
    }
    Ok(printer.out)
}

/// What `%v` prints. A string is not copied.
pub fn to_str(value: &Value, budget: &Budget) -> Result<Str, Error> {
    match value {
        Value::String(string) => Ok(string.clone()),
        _ => sprint(std::slice::from_ref(value), budget).map(Str::from),
    }
}

pub(crate) fn sprintln(values: &[Value], budget: &Budget) -> Result<Vec<u8>, Error> {
    let mut printer = Printer::new(budget);
    for (index, value) in values.iter().enumerate() {
        if index > 0 {
            printer.out.push(b' ');
        }
        printer.argument(value, 'v')?;
    }
    printer.out.push(b'\n');
    Ok(printer.out)
}

/// What an action prints. It follows a pointer, so a struct has no `&`, and it has a name for nothing.
pub(crate) fn action_text(value: &Value, budget: &Budget) -> Result<Str, Error> {
    match value {
        Value::Nil => Ok("<no value>".into()),
        Value::Object(object) if let Some(text) = object.pointer_string() => Ok(text),
        Value::Object(object) if value.kind() == "ptr" && object.string().is_none() => {
            let text = to_str(value, budget)?;
            Ok(text.strip_prefix(b"&").unwrap_or(&text).into())
        }
        _ => to_str(value, budget),
    }
}

struct Printer<'a> {
    out: Vec<u8>,
    spec: Spec,
    budget: &'a Budget,
}

/// What stands between a `%` and its verb.
#[derive(Clone, Copy, Default, PartialEq)]
struct Spec {
    plus: bool,
    minus: bool,
    sharp: bool,
    space: bool,
    zero: bool,
    /// `%+v`.
    field_names: bool,
    /// `%#v`.
    go_syntax: bool,
    /// Set while a value is shown in the report of a bad verb, where Go calls no `String` method.
    reporting: bool,
    width: Option<usize>,
    precision: Option<usize>,
}

impl<'a> Printer<'a> {
    fn new(budget: &'a Budget) -> Printer<'a> {
        Printer { out: Vec::new(), spec: Spec::default(), budget }
    }

    fn write(&mut self, text: impl AsRef<[u8]>) {
        self.out.extend_from_slice(text.as_ref());
    }
}
