//! Functions and methods that templates can call.

use std::ops::Deref;
use std::sync::Arc;

use foldhash::HashMap;

use crate::{Error, Evaluator, Map, Object, Str, Value, builtins};

type Native = fn(&mut Evaluator<'_>, Args<'_>) -> Result<Value, Error>;

/// A function or a method with its Go signature, against which the evaluator checks each call.
#[derive(Debug)]
pub struct Function {
    name: &'static str,
    pub(crate) params: &'static [Param],
    pub(crate) rest: Option<Param>,
    pub(crate) body: Body,
}

#[derive(Debug)]
pub(crate) enum Body {
    Native(Native),
    Hosted,
    /// `and` and `or`, which stop at the first argument with this truth.
    StopAt(bool),
}

impl Function {
    /// A function with a fixed number of parameters. For a method, `params` leaves out the receiver.
    pub const fn new(name: &'static str, params: &'static [Param], body: Native) -> Function {
        Function { name, params, rest: None, body: Body::Native(body) }
    }

    /// A function that takes any number of `rest` after `params`.
    pub const fn variadic(name: &'static str, params: &'static [Param], rest: Param, body: Native) -> Function {
        Function { name, params, rest: Some(rest), body: Body::Native(body) }
    }

    /// A function that [`Host::call`](crate::Host::call) carries out, for those that need the caller's state.
    pub const fn hosted(name: &'static str, params: &'static [Param]) -> Function {
        Function { name, params, rest: None, body: Body::Hosted }
    }

    pub(crate) const fn stopping_at(name: &'static str, truth: bool) -> Function {
        Function { name, params: &[Param::Any], rest: Some(Param::Any), body: Body::StopAt(truth) }
    }

    /// The name that templates call it by.
    pub fn name(&self) -> &'static str {
        self.name
    }
}

/// The Go type of a parameter. Constants are converted to it; other values must have it already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Param {
    /// `interface{}`.
    Any,
    /// `string`.
    String,
    /// `int`.
    Int,
    /// `float64`.
    Float,
    /// `bool`.
    Bool,
    /// `map[string]interface{}`. A named map type loses its name on the way in.
    Map,
    /// Another integer type, by its name.
    Integer(&'static str),
    /// A struct, pointer or slice type, by its name. The last two may arrive as [`Value::Nil`].
    Named(&'static str),
}

impl Param {
    pub(crate) fn type_name(self) -> &'static str {
        match self {
            Param::Any => "interface {}",
            Param::String => "string",
            Param::Int => "int",
            Param::Float => "float64",
            Param::Bool => "bool",
            Param::Map => "map[string]interface {}",
            Param::Integer(name) | Param::Named(name) => name,
        }
    }
}

/// The arguments of a call, already checked against the function's [`Param`]s.
///
/// # Panics
/// The typed accessors panic if they disagree with those: no template can cause that.
#[derive(Clone, Copy, Debug)]
pub struct Args<'a>(pub(crate) &'a [Value]);

impl<'a> Args<'a> {
    /// A [`Param::String`].
    pub fn str(self, index: usize) -> &'a Str {
        self.0[index].as_str().expect("the parameter is declared as a string")
    }

    /// A [`Param::Int`] or a [`Param::Integer`].
    pub fn int(self, index: usize) -> i64 {
        self.0[index].as_integer().expect("the parameter is declared as an integer") as i64
    }

    /// A [`Param::Float`].
    pub fn float(self, index: usize) -> f64 {
        let Value::Float(number) = self.0[index] else { unreachable!("the parameter is declared as a float") };
        number
    }

    /// A [`Param::Bool`].
    pub fn bool(self, index: usize) -> bool {
        self.0[index].is_true()
    }

    /// A [`Param::Map`], or the receiver of a map's method.
    pub fn map(self, index: usize) -> &'a Map {
        self.0[index].as_map().expect("the parameter is declared as a map")
    }

    /// A [`Param::Named`] struct, or the receiver of an object's method.
    pub fn object<T: Object>(self, index: usize) -> &'a T {
        self.0[index].downcast().expect("the parameter is declared as this object")
    }
}

impl Deref for Args<'_> {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        self.0
    }
}

/// The functions that a template may name. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Functions(Arc<HashMap<&'static [u8], &'static Function>>);

impl Functions {
    /// Go's builtin functions.
    pub fn new() -> Functions {
        let mut functions = Functions(Arc::default());
        functions.extend(builtins::FUNCTIONS);
        functions
    }

    /// The names, in no order.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.0.values().map(|function| function.name)
    }

    pub(crate) fn get(&self, name: &[u8]) -> Option<&'static Function> {
        self.0.get(name).copied()
    }
}

impl Default for Functions {
    fn default() -> Functions {
        Functions::new()
    }
}

/// A function replaces an earlier one of the same name.
impl Extend<&'static Function> for Functions {
    fn extend<I: IntoIterator<Item = &'static Function>>(&mut self, functions: I) {
        Arc::make_mut(&mut self.0).extend(functions.into_iter().map(|function| (function.name.as_bytes(), function)));
    }
}
