//! The functions that Helm adds to Sprig's, or changes.

mod toml;
mod tpl;
mod yaml;

use std::sync::LazyLock;

use go_template::{
    Args, Budget, Error, ErrorKind, Evaluator, File, Function, Functions, Limits, List, Map, Param, Templates, Type,
    Value,
};

pub(crate) use self::tpl::without_no_value;
pub(crate) use self::yaml::{to_yaml, yaml_document};

use crate::HelmVersion;
use crate::version::{FunctionSet, TomlFloats};

/// All that a chart's templates can call.
pub(crate) fn of(helm: HelmVersion) -> &'static Functions {
    static HELM_3: LazyLock<Functions> = LazyLock::new(|| collect(HelmVersion::V3));
    static HELM_4: LazyLock<Functions> = LazyLock::new(|| collect(HelmVersion::V4));
    match helm {
        HelmVersion::V3 => &HELM_3,
        HelmVersion::V4 => &HELM_4,
    }
}

fn collect(helm: HelmVersion) -> Functions {
    let mut functions = Functions::new();
    functions.extend(sprig::functions());
    functions.extend(HELM);
    let [to_toml, must_to_toml] = match helm.behaviour().toml_floats {
        TomlFloats::Decimal => &toml::WITH_DECIMAL_FLOATS,
        TomlFloats::Shortest => &toml::WITH_SHORTEST_FLOATS,
    };
    functions.extend([to_toml]);
    if helm.behaviour().functions == FunctionSet::WithMustConverters {
        functions.extend([&MUST_TO_YAML, must_to_toml]);
    }
    functions
}

static MUST_TO_YAML: Function =
    Function::new("mustToYaml", &[Param::Any], |evaluator, args| yaml::must_to_yaml(&args[0], evaluator.budget()));

static HELM: &[Function] = &[
    Function::hosted("include", &[Param::String, Param::Any]),
    Function::hosted("lookup", &[Param::String; 4]),
    Function::new("tpl", &[Param::String, Param::Any], tpl::tpl),
    Function::new("required", &[Param::String, Param::Any], required),
    // Helm resolves names only with `--enable-dns`.
    Function::new("getHostByName", &[Param::String], |_, _| Ok("".into())),
    Function::new("toYaml", &[Param::Any], |evaluator, args| to_yaml(&args[0], evaluator.budget())),
    Function::new("toYamlPretty", &[Param::Any], |evaluator, args| yaml::to_yaml_pretty(&args[0], evaluator.budget())),
    Function::new("fromYaml", &[Param::String], |evaluator, args| {
        Shape::Map.expect(yaml::decode(args.str(0), Map::new().into(), evaluator.budget()), yaml::MISFIT)
    }),
    Function::new("fromYamlArray", &[Param::String], |evaluator, args| {
        Shape::List.expect(yaml::decode(args.str(0), List::from(Vec::new()).into(), evaluator.budget()), yaml::MISFIT)
    }),
    Function::new("toJson", &[Param::Any], |evaluator, args| {
        Ok(unless_limit(sprig::json::encode(&args[0], evaluator.budget()))?.unwrap_or_default().into())
    }),
    Function::new("fromJson", &[Param::String], |evaluator, args| {
        Shape::Map.expect(sprig::json::decode(args.str(0), evaluator.budget()), "")
    }),
    Function::new("fromJsonArray", &[Param::String], |evaluator, args| {
        Shape::List.expect(sprig::json::decode(args.str(0), evaluator.budget()), "")
    }),
    Function::new("fromToml", &[Param::String], |evaluator, args| {
        Shape::Map.expect(toml::decode(args.str(0), evaluator.budget()), "")
    }),
];

/// Only nil and the empty string are missing: `false`, `0` and an empty list pass.
fn required(_: &mut Evaluator, args: Args) -> Result<Value, Error> {
    match &args[1] {
        Value::Nil => Err(Error::raised(args.str(0))),
        Value::String(text) if text.is_empty() => Err(Error::raised(args.str(0))),
        value => Ok(value.clone()),
    }
}

/// Helm's converters hide their failures from the render. The breach of a limit must end it all the same.
fn unless_limit<T>(outcome: Result<T, Error>) -> Result<Result<T, Error>, Error> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Limit => Err(error),
        outcome => Ok(outcome),
    }
}

/// What a `from...` function returns, even when it fails.
#[derive(Clone, Copy)]
enum Shape {
    Map,
    List,
}

impl Shape {
    /// Passes on a value of this shape. Otherwise the result holds a message: under `Error`, or as its only item.
    fn expect(self, decoded: Result<Value, Error>, misfit_prefix: &str) -> Result<Value, Error> {
        let message = match (self, unless_limit(decoded)?) {
            (Self::Map, Ok(Value::Nil)) => return Ok(Map::nil(&Type::MAP).into()),
            (Self::List, Ok(Value::Nil)) => return Ok(List::nil(&Type::LIST).into()),
            (Self::Map, Ok(value @ Value::Map(_))) | (Self::List, Ok(value @ Value::List(_))) => return Ok(value),
            (_, Ok(value)) => {
                let found = match value {
                    Value::Map(_) => "object",
                    Value::List(_) => "array",
                    Value::Float(_) => "number",
                    other => other.kind(),
                };
                let wanted = if let Self::Map = self { Type::MAP.name } else { Type::LIST.name };
                format!("{misfit_prefix}json: cannot unmarshal {found} into Go value of type {wanted}")
            }
            (_, Err(error)) => error.message().to_owned(),
        };
        Ok(match self {
            Self::Map => [("Error", message.into())].into_iter().collect::<Map>().into(),
            Self::List => List::from(vec![message.into()]).into(),
        })
    }
}

/// Runs a Go template on its own, with no data. It has Sprig's functions, and unlike a chart it may read the
/// environment, so the text must come from whoever runs this process.
pub fn expand_template(text: &str) -> Result<String, crate::Error> {
    const NAME: &str = "template";
    let mut functions = Functions::new();
    functions.extend(sprig::functions());
    functions.extend(sprig::environment_functions());
    let mut templates = Templates::new(&functions);
    templates.add(&File::parse(NAME, text, &functions).map_err(crate::Error::template)?);
    let expanded = Evaluator::new(&templates, &sprig::SystemHost, Limits::default()).execute(NAME, Value::Nil);
    expanded.map(|text| text.to_string()).map_err(crate::Error::template)
}

/// Reads a duration in Go's syntax, such as `90s` or `1h30m`.
pub fn parse_duration(text: &str) -> Result<jiff::SignedDuration, crate::Error> {
    let nanoseconds = sprig::parse_duration(text);
    nanoseconds.map(jiff::SignedDuration::from_nanos).map_err(|_| {
        crate::Error::invalid(format!("invalid duration {text:?}: expected numbers with units, such as 90s or 1h30m"))
    })
}

/// Charges for a parser that makes a node of every few bytes, and checks that `weight` bytes are free for the result.
fn charge_parse(budget: &Budget, weight: usize) -> Result<(), Error> {
    budget.spend(weight / 16)?;
    budget.reserve(weight / 2)
}
