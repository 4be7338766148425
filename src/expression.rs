//! The CEL expressions that the author of watches.yaml writes. They take JSON and give JSON.

mod order;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::objects::{Key, OptionalValue};
use cel::{Context, Env, ExecutionError, IdedExpr, RuntimeOptions, extensions};
use regex::Regex;
use serde_json::Value;

/// The author writes the loops, but a tenant may decide how long their lists are.
const MAX_ITERATIONS: u64 = 100_000;
/// The crate counts these among an expression's variables, as in `math.abs(x)` and `type(x) == string`.
const NAMESPACES: [&str; 5] = ["lists", "math", "optional", "sets", "strings"];
const TYPES: [&str; 10] = ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];

const LOOPS: [&str; 5] = [order::IN_ORDER, "distinct", "join", "equivalent", "intersects"];

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    let libraries = [extensions::lists, extensions::math, extensions::sets, extensions::strings, order::declare];
    for declare in libraries {
        declare(&mut environment).expect("the libraries declare different functions");
    }
    environment.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(environment)
});

pub struct Expression {
    tree: IdedExpr,
    source: String,
    variables: Vec<String>,
    /// Whether it visits the items of a list or a map, so that its work can be their number times the size of its input.
    pub has_loop: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum CompileError {
    #[error("it is not valid CEL at column {column}: {problem}")]
    Syntax { column: isize, problem: String },
    #[error("there is no function {0}")]
    UnknownFunction(String),
    #[error("there is no variable {name}, only {known}; text needs quotes of its own, as in \"'{name}'\"")]
    UnknownVariable { name: String, known: String },
}

/// No variant holds a value that the expression has read, other than a key, because that may be a password.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum EvaluationError {
    #[error("no such key: {0}")]
    NoSuchKey(String),
    #[error("a list is shorter than the index")]
    NoSuchIndex,
    #[error("{0}")]
    Failed(String),
}

impl Expression {
    pub fn compile(source: &str) -> Result<Self, CompileError> {
        let mut tree = ENVIRONMENT.parser().parse(source).map_err(|errors| {
            let first = errors.errors.first();
            CompileError::Syntax {
                column: first.map_or(1, |error| error.pos.1),
                problem: first.map(|error| error.msg.clone()).unwrap_or_default(),
            }
        })?;
        let references = tree.references();
        if let Some(unknown) = references.functions().into_iter().filter(|name| !is_declared(name)).min() {
            return Err(CompileError::UnknownFunction(unknown.to_owned()));
        }
        let is_variable = |name: &&str| !NAMESPACES.contains(name) && !TYPES.contains(name);
        let mut variables: Vec<String> =
            references.variables().into_iter().filter(is_variable).map(Into::into).collect();
        variables.sort();
        order::sort_keys_in_loops(&mut tree);
        let has_loop = tree.references().functions().iter().any(|name| LOOPS.contains(name));
        Ok(Self { tree, source: source.to_owned(), variables, has_loop })
    }

    /// Like `compile`, for an expression that is given only the variables `known`.
    pub fn compile_with(source: &str, known: &[&str]) -> Result<Self, CompileError> {
        let expression = Self::compile(source)?;
        if let Some(name) = expression.variables().find(|name| !known.contains(name)) {
            return Err(CompileError::UnknownVariable { name: name.into(), known: known.join(" and ") });
        }
        Ok(expression)
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.variables.iter().map(String::as_str)
    }

    /// The fields that the text selects from a variable, as in `spec.size` and `spec.?size`.
    pub fn fields_of(&self, variable: &str) -> impl Iterator<Item = &str> {
        static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|([.?\w]+?)\.\??(\w+)(\(?)[.?\w]*"#)
                .expect("the pattern is valid")
        });
        let selections =
            TOKEN.captures_iter(&self.source).filter(move |it| it.get(1).is_some_and(|it| it.as_str() == variable));
        selections.filter(|it| it[3].is_empty()).filter_map(|it| Some(it.get(2)?.as_str()))
    }

    /// `None` if the result is an empty optional, as that of `spec.?size` can be.
    pub fn evaluate(&self, variables: &Variables) -> Result<Option<Value>, EvaluationError> {
        let result = variables.0.resolve(&self.tree)?;
        match <&OptionalValue>::try_from(&result) {
            Ok(optional) => optional.value().map(to_json).transpose(),
            Err(_) => to_json(&result).map(Some),
        }
    }

    pub fn holds(&self, variables: &Variables) -> Result<bool, EvaluationError> {
        let result = self.evaluate(variables)?.and_then(|result| result.as_bool());
        result.ok_or_else(|| EvaluationError::Failed("the result is neither true nor false".into()))
    }
}

fn is_declared(function: &str) -> bool {
    // Operators and the parts of macros have names that nobody could write.
    let is_written = function.starts_with(|c: char| c.is_ascii_alphabetic()) && !function.contains('@');
    let in_namespace = |namespace: &&str| ENVIRONMENT.function(&format!("{namespace}.{function}")).is_some();
    !is_written || ENVIRONMENT.function(function).is_some() || NAMESPACES.iter().any(in_namespace)
}

/// What expressions can read, by name.
pub struct Variables(Context<'static, 'static>);

impl Variables {
    pub fn new<'a>(values: impl IntoIterator<Item = (&'a str, &'a Value)>) -> Self {
        let mut context = Context::with_env(ENVIRONMENT.clone());
        for (name, value) in values {
            context.add_variable_from_value(name, from_json(value));
        }
        Self(context)
    }
}

impl EvaluationError {
    /// Whether the expression only asked for a field or an item that is not there.
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::NoSuchKey(_) | Self::NoSuchIndex)
    }
}

impl From<ExecutionError> for EvaluationError {
    fn from(error: ExecutionError) -> Self {
        Self::Failed(match error {
            // Only a whole value can be masked, so a long key is left out and not cut.
            ExecutionError::NoSuchKey(key) if key.len() > 100 => return Self::NoSuchKey("(too long to show)".into()),
            ExecutionError::NoSuchKey(key) => return Self::NoSuchKey(key.to_string()),
            ExecutionError::IndexOutOfBounds(_) => return Self::NoSuchIndex,
            ExecutionError::NoSuchOverload(_)
            | ExecutionError::UnexpectedType { .. }
            | ExecutionError::UndeclaredReference(_)
            | ExecutionError::InvalidArgumentCount { .. }
            | ExecutionError::IterationBudgetExceeded { .. } => error.to_string(),
            ExecutionError::FunctionError { function, .. } => format!("{function} cannot use the value that it got"),
            ExecutionError::UnsupportedBinaryOperator(operator, left, right) => {
                let (left, right) = (left.type_of(), right.type_of());
                format!("`{operator}` cannot take {left} and {right}; convert one, as with double() or string()")
            }
            ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => "division by zero".into(),
            ExecutionError::Overflow(..) => "a number is too large".into(),
            _ => "a value has the wrong type".into(),
        })
    }
}

/// The crate's own conversion makes positive integers unsigned, so that `spec.replicas + 1` would fail.
fn from_json(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(value) => (*value).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), cel::Value::Int),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(from_json).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| (name.as_str(), from_json(value))).collect::<HashMap<_, _>>().into()
        }
    }
}

fn to_json(value: &cel::Value) -> Result<Value, EvaluationError> {
    let entry = |(key, value): (&Key, _)| Ok((key.to_string(), to_json(value)?));
    Ok(match value {
        cel::Value::Null => Value::Null,
        cel::Value::Bool(value) => (*value).into(),
        cel::Value::Int(number) => (*number).into(),
        cel::Value::UInt(number) => (*number).into(),
        cel::Value::Float(number) if number.is_finite() => (*number).into(),
        cel::Value::String(text) => text.as_str().into(),
        cel::Value::List(items) => items.iter().map(to_json).collect::<Result<_, _>>()?,
        cel::Value::Map(map) => Value::Object(map.map.iter().map(entry).collect::<Result<_, EvaluationError>>()?),
        cel::Value::Opaque(_) => {
            return Err(EvaluationError::Failed(
                "an optional needs `?` before its key or item, or `.orValue()`".into(),
            ));
        }
        other => return Err(EvaluationError::Failed(format!("JSON cannot hold this {}", other.type_of()))),
    })
}
