//! The Go values that a template can hold.

mod list;
mod map;
pub(crate) mod meter;
mod object;
mod string;

use std::any::Any;
use std::sync::Arc;

pub use list::List;
pub(crate) use map::WeakMap;
pub use map::{Entries, Map};
use object::Metered;
pub use object::{Json, Object};
pub use string::Str;

use crate::Function;

/// A Go `interface{}`. Clones are cheap, and the clones of a map are the same map.
///
/// `==` is `reflect.DeepEqual`. Like `Debug` and [`Value::deep_copy`] it recurses, so a value that a template made
/// must pass [`Budget::admit`](crate::Budget::admit) first.
#[derive(Clone, Debug, Default)]
pub enum Value {
    /// `nil`.
    #[default]
    Nil,
    /// `bool`.
    Bool(bool),
    /// `int`, the type of integer constants.
    Int(i64),
    /// `int64`.
    Int64(i64),
    /// `uint8`, which indexing a string gives.
    Uint8(u8),
    /// `uint64`.
    Uint64(u64),
    /// `float64`.
    Float(f64),
    /// `string`.
    String(Str),
    /// `[]uint8`.
    Bytes(Arc<[u8]>),
    /// Any other slice.
    List(List),
    /// A map with string keys.
    Map(Map),
    /// A struct, a pointer to one, or a number with methods.
    Object(Arc<dyn Object>),
}

const _: () = assert!(size_of::<Value>() <= 24);

/// The Go type of a [`List`] or a [`Map`].
#[derive(Debug)]
pub struct Type {
    /// The name that `%T` prints.
    pub name: &'static str,
    /// The type of the elements.
    pub element: Element,
    /// The methods, which hide map keys of the same name.
    pub methods: &'static [Function],
}

impl Type {
    /// `[]interface{}`.
    pub const LIST: Type = Type::plain("[]interface {}", Element::Any);
    /// `[]string`.
    pub const STRINGS: Type = Type::plain("[]string", Element::String);
    /// `[]int`.
    pub const INTS: Type = Type::plain("[]int", Element::Int);
    /// `map[string]interface{}`.
    pub const MAP: Type = Type::plain("map[string]interface {}", Element::Any);
    /// `map[string]string`.
    pub const STRING_MAP: Type = Type::plain("map[string]string", Element::String);

    /// A type with no methods.
    pub const fn plain(name: &'static str, element: Element) -> Type {
        Type { name, element, methods: &[] }
    }
}

/// What a slice or a map holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// `interface{}`.
    Any,
    /// `string`.
    String,
    /// `[]uint8`.
    Bytes,
    /// `int`.
    Int,
    /// Any other concrete type.
    Other,
}

impl Element {
    /// What a missing key reads as.
    pub(crate) fn zero(self) -> Value {
        match self {
            Element::Any | Element::Other => Value::Nil,
            Element::String => Value::String(Str::default()),
            Element::Bytes => Value::Bytes(Arc::default()),
            Element::Int => Value::Int(0),
        }
    }
}

impl Value {
    /// Wraps an object, and counts it against the budget of a running render.
    pub fn object(object: impl Object) -> Value {
        Value::Object(Arc::new(Metered::new(object)))
    }

    /// Whether this is the untyped `nil`. A nil slice or map is not.
    pub fn is_nil(&self) -> bool {
        matches!(self, Value::Nil)
    }

    /// The string, if this is one.
    pub fn as_str(&self) -> Option<&Str> {
        if let Value::String(string) = self { Some(string) } else { None }
    }

    /// The list, if this is one.
    pub fn as_list(&self) -> Option<&List> {
        if let Value::List(list) = self { Some(list) } else { None }
    }

    /// The map, if this is one.
    pub fn as_map(&self) -> Option<&Map> {
        if let Value::Map(map) = self { Some(map) } else { None }
    }

    /// The object, if this is a `T`.
    pub fn downcast<T: Object>(&self) -> Option<&T> {
        let Value::Object(object) = self else { return None };
        let object: &dyn Any = &**object;
        object.downcast_ref::<Metered<T>>().map(|metered| &metered.object).or_else(|| object.downcast_ref())
    }

    /// The number, if this is an integer of any type.
    pub fn as_integer(&self) -> Option<i128> {
        match self {
            Value::Int(n) | Value::Int64(n) => Some((*n).into()),
            Value::Uint8(n) => Some((*n).into()),
            Value::Uint64(n) => Some((*n).into()),
            Value::Object(object) => object.underlying()?.as_integer(),
            _ => None,
        }
    }

    /// Whether `if` takes its first branch.
    pub fn is_true(&self) -> bool {
        match self {
            Value::Nil => false,
            Value::Bool(truth) => *truth,
            Value::Int(n) | Value::Int64(n) => *n != 0,
            Value::Uint8(n) => *n != 0,
            Value::Uint64(n) => *n != 0,
            Value::Float(n) => *n != 0.0,
            Value::String(string) => !string.is_empty(),
            Value::Bytes(bytes) => !bytes.is_empty(),
            Value::List(list) => !list.is_empty(),
            Value::Map(map) => !map.is_empty(),
            Value::Object(object) => object.underlying().is_none_or(|value| value.is_true()),
        }
    }

    /// What `%T` prints.
    pub fn type_name(&self) -> &'static str {
        match self {
            Value::Nil => "<nil>",
            Value::Bytes(_) => "[]uint8",
            Value::List(list) => list.ty().name,
            Value::Map(map) => map.ty().name,
            Value::Object(object) => object.type_name(),
            _ => self.kind(),
        }
    }

    /// The name of the value's `reflect.Kind`.
    pub fn kind(&self) -> &'static str {
        match self {
            Value::Nil => "invalid",
            Value::Bool(_) => "bool",
            Value::Int(_) => "int",
            Value::Int64(_) => "int64",
            Value::Uint8(_) => "uint8",
            Value::Uint64(_) => "uint64",
            Value::Float(_) => "float64",
            Value::String(_) => "string",
            Value::Bytes(_) | Value::List(_) => "slice",
            Value::Map(_) => "map",
            Value::Object(object) => match object.underlying() {
                Some(value) => value.kind(),
                None if object.type_name().starts_with('*') => "ptr",
                None => "struct",
            },
        }
    }

    /// A copy that shares no map with the original.
    pub fn deep_copy(&self) -> Value {
        match self {
            Value::Map(map) => Value::Map(map.deep_copy()),
            Value::List(list) if list.iter().any(Value::is_container) => {
                Value::List(List::typed(list.ty(), list.iter().map(Value::deep_copy).collect()))
            }
            other => other.clone(),
        }
    }

    pub(crate) fn is_container(&self) -> bool {
        matches!(self, Value::List(_) | Value::Map(_))
    }

    pub(crate) fn method(&self, name: &[u8]) -> Option<&'static Function> {
        let methods = match self {
            Value::List(list) => list.ty().methods,
            Value::Map(map) => map.ty().methods,
            Value::Object(object) => object.methods(),
            _ => return None,
        };
        methods.iter().find(|method| method.name().as_bytes() == name)
    }
}

/// Drops containers in a loop. A template can nest them deeper than any stack allows a recursive drop to go.
fn dismantle(containers: impl Iterator<Item = Value>) {
    let mut pending = Vec::new();
    for container in containers {
        let mut next = Some(container);
        while let Some(value) = next {
            match value {
                Value::List(list) => list.surrender(&mut pending),
                Value::Map(map) => map.surrender(&mut pending),
                _ => {}
            }
            next = pending.pop();
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Value) -> bool {
        match (self, other) {
            (Value::Nil, Value::Nil) => true,
            (Value::Bool(a), Value::Bool(b)) => a == b,
            (Value::Int(a), Value::Int(b)) | (Value::Int64(a), Value::Int64(b)) => a == b,
            (Value::Uint8(a), Value::Uint8(b)) => a == b,
            (Value::Uint64(a), Value::Uint64(b)) => a == b,
            (Value::Float(a), Value::Float(b)) => a == b,
            (Value::String(a), Value::String(b)) => a == b,
            (Value::Bytes(a), Value::Bytes(b)) => a == b,
            (Value::List(a), Value::List(b)) => a == b,
            (Value::Map(a), Value::Map(b)) => a == b,
            (Value::Object(a), Value::Object(b)) => {
                Arc::ptr_eq(a, b)
                    || (a.type_name() == b.type_name()
                        && a.underlying() == b.underlying()
                        && a.string() == b.string()
                        && a.fields() == b.fields())
            }
            _ => false,
        }
    }
}

macro_rules! convert {
    ($($from:ty => $variant:ident),*) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Value {
                Value::$variant(value.into())
            }
        }
    )*};
}

convert!(bool => Bool, f64 => Float, List => List, Map => Map);
convert!(Str => String, &Str => String, &str => String, String => String, &[u8] => String, Vec<u8> => String);
