//! A schema as `boon` compiles it, which knows every keyword and says what is wrong.

use boon::{Compiler, ErrorKind, SchemaIndex, Schemas, ValidationError};
use serde_json::Value;

use super::references::References;
use super::{dialect, pieces};
use crate::Error;
use crate::error::Violation;

/// The address under which Helm compiles a schema, and so the base of its relative references.
const URL: &str = "file:///values.schema.json";

/// `boon` has no switch for its check against the metaschema, but spares documents under this host.
const UNCHECKED_URL: &str = "https://json-schema.org/chart/values.schema.json";

pub(super) struct Validator {
    schemas: Schemas,
    root: SchemaIndex,
}

/// Whether a schema has yet to be held against its metaschema, which takes longer than rendering most charts.
#[derive(Clone, Copy)]
pub(super) enum Soundness {
    Known,
    Unknown,
}

/// How a schema is handed to the compiler.
pub(super) enum Order {
    InPieces,
    Whole,
}

impl Validator {
    pub(super) fn compile(
        path: &str,
        text: &[u8],
        soundness: Soundness,
        references: &References,
    ) -> Result<Self, Error> {
        let parse = || serde_json::from_slice(text).map_err(|error| Error::at_line(path, text, error.line(), error));
        // Only the schema as it was written tells whether a fault counts, and where it is.
        Self::build(parse()?, soundness, Order::InPieces, references).or_else(|_| {
            Self::build(parse()?, soundness, Order::Whole, references).map_err(|problem| Error::file(path, problem))
        })
    }

    /// Compiles a small schema that is known to be sound.
    pub(super) fn compile_sound(text: &str) -> Option<Self> {
        Self::build(serde_json::from_str(text).ok()?, Soundness::Known, Order::Whole, &References::default()).ok()
    }

    pub(super) fn build(
        mut document: Value,
        soundness: Soundness,
        order: Order,
        references: &References,
    ) -> Result<Self, String> {
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        dialect::adapt(&mut document, &mut compiler, references);
        let url = match soundness {
            Soundness::Known => UNCHECKED_URL,
            Soundness::Unknown => URL,
        };
        let mut pieces = match order {
            Order::InPieces => pieces::cut(&mut document),
            Order::Whole => Vec::new(),
        };
        let last = pieces.pop().unwrap_or_default();
        let unusable = |error| format!("{error:#}").replace(url, "").split_whitespace().collect::<Vec<_>>().join(" ");
        compiler.add_resource(url, document).map_err(unusable)?;
        let mut compile = |fragment| compiler.compile(&format!("{url}{fragment}"), &mut schemas).map_err(unusable);
        pieces.into_iter().try_for_each(|fragment| compile(fragment).map(drop))?;
        let root = compile(last)?;
        Ok(Self { schemas, root })
    }

    pub(super) fn accepts(&self, value: &Value) -> bool {
        self.schemas.validate(value, self.root).is_ok()
    }

    /// What is wrong with the `values` of `chart`, ordered by path.
    pub(super) fn violations(&self, chart: &str, values: &Value) -> Vec<Violation> {
        let Err(error) = self.schemas.validate(values, self.root) else { return Vec::new() };
        let mut found = Vec::new();
        collect(&error, &mut found);
        found.sort();
        found.dedup();
        found.into_iter().map(|(pointer, problem)| Violation { chart: chart.to_owned(), pointer, problem }).collect()
    }
}

fn collect(error: &ValidationError, found: &mut Vec<(String, String)>) {
    let pointer = error.instance_location.to_string();
    match &error.kind {
        ErrorKind::AnyOf | ErrorKind::OneOf(None) => {
            let mut reasons = Vec::new();
            error.causes.iter().for_each(|cause| collect(cause, &mut reasons));
            let reasons = reasons
                .into_iter()
                .map(|(at, problem)| if at == pointer { problem } else { format!("at '{at}': {problem}") });
            let problem = format!("fits none of the allowed forms ({})", reasons.collect::<Vec<_>>().join("; "));
            found.push((pointer, problem));
        }
        ErrorKind::Group | ErrorKind::Schema { .. } | ErrorKind::Reference { .. } | ErrorKind::AllOf
            if !error.causes.is_empty() =>
        {
            error.causes.iter().for_each(|cause| collect(cause, found));
        }
        kind => found.push((pointer, describe(kind))),
    }
}

/// Says what is wrong without quoting a string from the values, which may be a password.
fn describe(kind: &ErrorKind) -> String {
    match kind {
        ErrorKind::Type { got, want } => {
            format!("got {got}, want {}", want.iter().map(|it| it.to_string()).collect::<Vec<_>>().join(" or "))
        }
        ErrorKind::Pattern { want, .. } => format!("does not match pattern '{want}'"),
        ErrorKind::Format { want, .. } => format!("is not a valid {want}"),
        ErrorKind::ContentEncoding { want, .. } | ErrorKind::ContentMediaType { want, .. } => {
            format!("is not valid {want}")
        }
        ErrorKind::FalseSchema => "is not allowed".to_owned(),
        other => other.to_string(),
    }
}
