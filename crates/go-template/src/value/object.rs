//! Go's structs, and other types with methods.

use std::any::Any;
use std::fmt::Debug;

use super::meter::{self, Charge};
use super::{Str, Value};
use crate::Function;

/// A Go struct, a pointer to one, or a named number.
///
/// A template can change any `map[string]interface{}` that it reaches. An object that outlives a render must hand
/// out copies of those.
pub trait Object: Any + Debug + Send + Sync {
    /// The name that `%T` prints. A leading `*` makes the object a pointer.
    fn type_name(&self) -> &'static str;

    /// The fields in the order of their declaration, as `%v` prints them.
    fn fields(&self) -> Vec<(&'static str, Value)> {
        Vec::new()
    }

    /// One field. Override this for speed, or for the fields of an embedded struct.
    fn field(&self, name: &str) -> Option<Value> {
        self.fields().into_iter().find(|(field, _)| *field == name).map(|(_, value)| value)
    }

    /// The methods. Each gets the object as its first argument.
    fn methods(&self) -> &'static [Function] {
        &[]
    }

    /// The result of `String()`, if the type is a `fmt.Stringer`.
    fn string(&self) -> Option<Str> {
        None
    }

    /// The result of a `String()` that only the pointer type has, for a struct that is a field behind a pointer.
    /// An action can take its address and so prints this; a function gets a copy and cannot.
    fn pointer_string(&self) -> Option<Str> {
        None
    }

    /// The plain number behind a type such as `time.Duration`.
    fn underlying(&self) -> Option<Value> {
        None
    }

    /// What `encoding/json` makes of the object.
    fn json(&self) -> Json {
        self.underlying().map_or_else(|| Json::Fields(self.fields()), Json::Value)
    }
}

/// The JSON form of an [`Object`].
#[derive(Debug)]
pub enum Json {
    /// A JSON object with these members, in this order.
    Fields(Vec<(&'static str, Value)>),
    /// The same as that of another value.
    Value(Value),
}

/// An object whose own bytes count against a budget.
#[derive(Debug)]
pub(super) struct Metered<T> {
    pub object: T,
    _charge: Charge,
}

impl<T> Metered<T> {
    pub fn new(object: T) -> Metered<T> {
        Metered { object, _charge: Charge::new(size_of::<Metered<T>>() + meter::OVERHEAD) }
    }
}

impl<T: Object> Object for Metered<T> {
    fn type_name(&self) -> &'static str {
        self.object.type_name()
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        self.object.fields()
    }

    fn field(&self, name: &str) -> Option<Value> {
        self.object.field(name)
    }

    fn methods(&self) -> &'static [Function] {
        self.object.methods()
    }

    fn string(&self) -> Option<Str> {
        self.object.string()
    }

    fn pointer_string(&self) -> Option<Str> {
        self.object.pointer_string()
    }

    fn underlying(&self) -> Option<Value> {
        self.object.underlying()
    }

    fn json(&self) -> Json {
        self.object.json()
    }
}
