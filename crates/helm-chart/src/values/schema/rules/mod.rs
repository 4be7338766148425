//! A compact form of a schema, which can tell that values are valid but not why they are not.
//!
//! `boon` takes longer to compile a schema than most charts take to render, and keeps a kilobyte for each subschema.
//! Nearly all schemas use a few keywords, and nearly all values are valid. Those cases end here. Every other schema,
//! and all values that are invalid or in doubt, go to `boon`.

mod check;
mod read;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::OnceLock;

use go_template::{List, Str, Value};

use super::validator::Validator;

/// The subschemas of a schema. The first is the root.
pub(super) struct Rules {
    subschemas: Vec<Box<[Rule]>>,
    string_tests: Vec<StringTest>,
}

/// An index into [`Rules::subschemas`].
type Subschema = u32;

/// An index into [`Rules::string_tests`].
type StringTestIndex = u32;

/// One keyword, or several that work together.
enum Rule {
    Never,
    /// A bit for each of [`TYPES`].
    Type(u8),
    Enum(List),
    Bound(Measure, Comparison, f64),
    String(StringTestIndex),
    Required(List),
    Members(Box<Members>),
    PropertyNames(Subschema),
    /// One entry of `dependencies`.
    IfPresent(Box<(Str, Rule)>),
    Items(Subschema),
    Contains(Subschema),
    UniqueItems,
    /// `allOf`, or a `$ref` as a list of one.
    All(Box<[Subschema]>),
    Any(Box<[Subschema]>),
    One(Box<[Subschema]>),
    Not(Subschema),
    If {
        condition: Subschema,
        then: Option<Subschema>,
        otherwise: Option<Subschema>,
    },
}

const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];

/// What a bound applies to.
#[derive(Clone, Copy)]
enum Measure {
    Number,
    Characters,
    Items,
    Properties,
}

type Comparison = fn(&f64, &f64) -> bool;

/// `properties`, `patternProperties` and `additionalProperties`.
#[derive(Default)]
struct Members {
    /// Sorted by name.
    named: Box<[(Str, Subschema)]>,
    patterns: Box<[(StringTestIndex, Subschema)]>,
    others: Option<Subschema>,
}

/// A `pattern` or a `format`, as a schema of its own that `boon` compiles when a string first meets it.
struct StringTest {
    schema: String,
    validator: OnceLock<Option<Validator>>,
}

/// Whether no two of `values` are equal. `None` if that would take comparing maps or lists, or integers that a float
/// cannot hold.
fn are_distinct(values: &[Value]) -> Option<bool> {
    if values.len() < 2 {
        return Some(true);
    }
    let scalars = values.iter().map(Scalar::of).collect::<Option<HashSet<_>>>()?;
    Some(scalars.len() == values.len())
}

/// A value as JSON Schema compares it, to which `1` and `1.0` are the same.
#[derive(PartialEq, Eq, Hash)]
enum Scalar<'a> {
    Null,
    Bool(bool),
    Number { bits: u64 },
    String(&'a Str),
}

impl<'a> Scalar<'a> {
    fn of(value: &'a Value) -> Option<Self> {
        const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
        match value {
            Value::Nil => Some(Self::Null),
            Value::Bool(truth) => Some(Self::Bool(*truth)),
            Value::String(text) => Some(Self::String(text)),
            // Adding zero turns -0 into 0.
            _ => number(value).filter(|it| it.abs() < EXACT).map(|it| Self::Number { bits: (it + 0.0).to_bits() }),
        }
    }
}

fn number(value: &Value) -> Option<f64> {
    match *value {
        Value::Float(number) => Some(number),
        Value::Int(number) | Value::Int64(number) => Some(number as f64),
        _ => None,
    }
}
