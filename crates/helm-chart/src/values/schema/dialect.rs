//! Where Helm's validator takes more than `boon` does, because it leans on Go's URLs and regular expressions.

use boon::{Compiler, Format};
use serde_json::{Value, json};

use super::references::{Loader, References};
use crate::values::MAX_DEPTH;

/// Rewrites `schema` into what `boon` accepts, and sets `compiler` up for it.
pub(super) fn adapt(schema: &mut Value, compiler: &mut Compiler, references: &References) {
    let mut stand_in = json!({});
    rewrite(schema, &mut stand_in);
    compiler.use_loader(Box::new(Loader { references: references.clone(), stand_in: stand_in.into() }));
    for (name, func) in
        [("uri", absolute_url as Check), ("iri", absolute_url), ("uri-reference", url), ("iri-reference", url)]
    {
        compiler.register_format(Format { name, func });
    }
}

pub(super) fn rewrite(schema: &mut Value, stand_in: &mut Value) {
    let members = match schema {
        Value::Object(members) => members,
        Value::Array(items) => return items.iter_mut().for_each(|item| rewrite(item, stand_in)),
        _ => return,
    };
    for (keyword, member) in members {
        match (keyword.as_str(), &mut *member) {
            ("$ref" | "$id", Value::String(address)) => {
                add_remote_target(address, stand_in);
                *address = escape_url(address);
            }
            ("pattern", Value::String(pattern)) => *pattern = rust_pattern(std::mem::take(pattern)),
            ("patternProperties", Value::Object(schemas)) => {
                *schemas = std::mem::take(schemas)
                    .into_iter()
                    .map(|(pattern, schema)| (rust_pattern(pattern), schema))
                    .collect();
            }
            _ => {}
        }
        rewrite(member, stand_in);
    }
}

/// Go reads `^{{.*}}$` and `[\w-.]`, which Rust refuses. Other patterns stay as they are, for messages to quote.
pub(super) fn rust_pattern(pattern: String) -> String {
    if is_rust_pattern(&pattern) { pattern } else { sprig::regex_in_rust_syntax(&pattern).unwrap_or(pattern) }
}

fn is_rust_pattern(pattern: &str) -> bool {
    regex_syntax::ast::parse::Parser::new().parse(pattern).is_ok()
}

/// Escapes what RFC 3986 forbids and Go lets pass, as in `#/definitions/list[string]`.
fn escape_url(url: &str) -> String {
    let mut escaped = String::with_capacity(url.len());
    for byte in url.bytes() {
        if byte.is_ascii_graphic() && !b"\"<>[\\]^`{|}".contains(&byte) {
            escaped.push(char::from(byte));
        } else {
            escaped.push_str(&format!("%{byte:02X}"));
        }
    }
    escaped
}

type Verdict = Result<(), Box<dyn std::error::Error>>;
type Check = fn(&Value) -> Verdict;

/// To Go nearly any text is a URL, templates in its path included.
fn url(value: &Value) -> Verdict {
    let is_sound = |text: &str| !text.starts_with(':') && !text.bytes().any(|byte| byte.is_ascii_control());
    value.as_str().is_none_or(is_sound).then_some(()).ok_or_else(|| "not a URL".into())
}

fn absolute_url(value: &Value) -> Verdict {
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|first: char| first.is_ascii_alphabetic())
            && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
    };
    let has_scheme = |text: &str| text.split_once(':').is_some_and(|(scheme, _)| is_scheme(scheme));
    if value.as_str().is_none_or(has_scheme) { url(value) } else { Err("a relative URL".into()) }
}

/// Gives `stand_in` an empty schema at the place that a reference into another document points to.
fn add_remote_target(reference: &str, stand_in: &mut Value) {
    let Some((_, pointer)) = reference.split_once("#/").filter(|(document, _)| !document.is_empty()) else { return };
    let mut place = stand_in;
    for key in pointer.split('/').take(MAX_DEPTH) {
        place = &mut place[key.replace("~1", "/").replace("~0", "~")];
        if place.is_null() {
            *place = json!({});
        }
    }
}
