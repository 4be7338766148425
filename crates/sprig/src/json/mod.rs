//! JSON as Go's `encoding/json` reads and writes it, with the same error messages.

mod decode;
mod encode;

use go_template::Param::{Any, String};
use go_template::{Error, ErrorKind, Function, Value};

pub use decode::decode;
pub use encode::encode;
use encode::{Style, encode_as};

use crate::Outcome;

pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("fromJson", &[String], |ev, args| or_else(decode(args.str(0), ev.budget()), Value::Nil)),
    Function::new("mustFromJson", &[String], |ev, args| decode(args.str(0), ev.budget())),
    Function::new("toJson", &[Any], |ev, args| or_else(encode(&args[0], ev.budget()), "".into())),
    Function::new("mustToJson", &[Any], |ev, args| Ok(encode(&args[0], ev.budget())?.into())),
    Function::new("toPrettyJson", &[Any], |ev, args| {
        or_else(encode_as(Style::Pretty, &args[0], ev.budget()), "".into())
    }),
    Function::new("mustToPrettyJson", &[Any], |ev, args| Ok(encode_as(Style::Pretty, &args[0], ev.budget())?.into())),
    Function::new("toRawJson", &[Any], |ev, args| Ok(encode_as(Style::Raw, &args[0], ev.budget())?.into())),
    Function::new("mustToRawJson", &[Any], |ev, args| Ok(encode_as(Style::Raw, &args[0], ev.budget())?.into())),
];

/// Hides an error from the template, unless it is a limit.
fn or_else(result: Result<impl Into<Value>, Error>, fallback: Value) -> Outcome {
    result.map(Into::into).or_else(|error| if error.kind() == ErrorKind::Limit { Err(error) } else { Ok(fallback) })
}
