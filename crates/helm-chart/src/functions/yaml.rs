//! `toYaml`, `toYamlPretty` and `fromYaml`.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use go_template::strconv::format_float;
use go_template::{Budget, Error, Json, Str, Value};

use crate::values::GoValues;
use crate::yaml::{self, Dialect, Document, Emitter};

/// What comes before JSON's complaint when a document has the wrong shape.
pub(super) const MISFIT: &str = "error unmarshaling JSON: while decoding JSON: ";

/// A null document gives `empty`, where a null in JSON gives a nil map or list.
pub(super) fn decode(text: &Str, empty: Value, budget: &Budget) -> Result<Value, Error> {
    let fault =
        |error: yaml::Error| if error.is_limit() { Error::limit(error) } else { Error::new(error.in_helms_words()) };
    budget.spend(text.len() / 8)?;
    let text = yaml::text(text).map_err(fault)?;
    let mut refusal = None;
    let document = Document::parse_within(&text, &mut |bytes| {
        refusal = budget.reserve(bytes / 2).err();
        refusal.is_none()
    });
    let document = document.map_err(|error| refusal.unwrap_or_else(|| fault(error)))?;
    super::charge_parse(budget, document.weight_for_templates())?;
    if document.root().is_null() { Ok(empty) } else { document.root().build::<GoValues>().map_err(fault) }
}

/// A value that cannot be written gives the empty string.
pub(crate) fn to_yaml(value: &Value, budget: &Budget) -> Result<Value, Error> {
    yaml_document(value, budget).map(without_last_break)
}

pub(super) fn must_to_yaml(value: &Value, budget: &Budget) -> Result<Value, Error> {
    let document = yaml_document(value, budget)?.ok_or_else(|| Error::new("the value cannot be written as YAML"))?;
    Ok(without_last_break(Some(document)))
}

pub(super) fn to_yaml_pretty(value: &Value, budget: &Budget) -> Result<Value, Error> {
    document(value, budget, Dialect::V3, write_directly).map(without_last_break)
}

/// The document of `toYaml`, with its last line break.
pub(crate) fn yaml_document(value: &Value, budget: &Budget) -> Result<Option<String>, Error> {
    document(value, budget, Dialect::V2, write_through_json)
}

fn without_last_break(document: Option<String>) -> Value {
    let text = document.unwrap_or_default();
    text.strip_suffix('\n').unwrap_or(&text).into()
}

enum Stop {
    Unwritable,
    Limit(Error),
}

type Writer = fn(&mut Emitter, &Value, &Budget) -> Result<(), Stop>;

fn document(value: &Value, budget: &Budget, dialect: Dialect, write: Writer) -> Result<Option<String>, Error> {
    budget.admit(value)?;
    let mut emitter = Emitter::new(dialect);
    let outcome = write(&mut emitter, value, budget);
    let text = emitter.finish();
    budget.spend(text.len() / 8)?;
    match outcome {
        Ok(()) => Ok(Some(text)),
        Err(Stop::Unwritable) => Ok(None),
        Err(Stop::Limit(error)) => Err(error),
    }
}

/// Indentation makes deep values much larger in YAML than in memory.
fn reserve(emitter: &Emitter, value: &Value, budget: &Budget) -> Result<(), Stop> {
    budget.reserve(emitter.len_after(value.as_str().map_or(&[], Str::as_bytes))).map_err(Stop::Limit)
}

/// Helm encodes JSON, parses that as YAML, and writes the result. This does the same in one step.
fn write_through_json(emitter: &mut Emitter, value: &Value, budget: &Budget) -> Result<(), Stop> {
    reserve(emitter, value, budget)?;
    let write = |emitter: &mut Emitter, value: &Value| write_through_json(emitter, value, budget);
    match value {
        Value::Nil => emitter.word("null"),
        Value::List(list) if list.is_nil() => emitter.word("null"),
        Value::Map(map) if map.is_nil() => emitter.word("null"),
        Value::Float(number) if number.is_finite() => emitter.json_float(*number),
        Value::Float(_) => return Err(Stop::Unwritable),
        Value::String(text) => emitter.string(&through_json(text)?),
        Value::Bytes(bytes) => emitter.string(&BASE64_STANDARD.encode(bytes)),
        Value::List(list) => emitter.sequence(list.iter(), write)?,
        Value::Map(map) => {
            let entries = map.entries();
            let entries = entries.iter().map(|(key, value)| Ok((key_through_json(key)?, value)));
            emitter.mapping(entries.collect::<Result<_, _>>()?, write)?;
        }
        Value::Object(object) => match object.json() {
            Json::Fields(fields) => {
                emitter.mapping(fields.iter().map(|(name, value)| (name, value)).collect(), write)?
            }
            Json::Value(value) => write(emitter, &value)?,
        },
        _ => write_exact(emitter, value),
    }
    Ok(())
}

/// What is left of a string that go-yaml reads back from JSON, which escapes fewer characters than YAML needs.
fn through_json(bytes: &[u8]) -> Result<Cow<'_, str>, Stop> {
    let text = match str::from_utf8(bytes) {
        Ok(text) if bytes.iter().fold(true, |plain, &byte| plain & (byte < 0x7F)) => return Ok(text.into()),
        Ok(text) => Cow::Borrowed(text),
        Err(_) => yaml::replace_invalid_bytes(bytes).into(),
    };
    if text.contains(|character| character >= ' ' && !yaml::is_allowed(character)) {
        return Err(Stop::Unwritable);
    }
    if !text.contains('\u{85}') {
        return Ok(text);
    }
    // U+0085 breaks the line inside JSON's quotes, so the string comes back folded.
    let quoted = serde_json::Value::from(text).to_string().replace('\u{2028}', r"\L").replace('\u{2029}', r"\P");
    let document = Document::parse(&quoted).map_err(|_| Stop::Unwritable)?;
    Ok(document.root().as_text().unwrap_or_default().into_owned().into())
}

/// A key must reach its colon on the same line and within 1,024 characters of JSON.
fn key_through_json(key: &[u8]) -> Result<Cow<'_, str>, Stop> {
    const MAX_LEN: usize = 1024 - r#""""#.len();
    let escaped_len = |character| match character {
        '"' | '\\' | '\n' | '\r' | '\t' | '\x08' | '\x0C' => 2,
        ..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => 6,
        _ => 1,
    };
    let text = through_json(key)?;
    let too_long = text.len() > MAX_LEN / 6 && text.chars().map(escaped_len).sum::<usize>() > MAX_LEN;
    let broken = matches!(text, Cow::Owned(_)) && String::from_utf8_lossy(key).contains('\u{85}');
    if too_long || broken { Err(Stop::Unwritable) } else { Ok(text) }
}

/// go-yaml v3 sees the Go values themselves: floats stay floats, nil collections are empty, and structs have their
/// fields in lower case.
fn write_directly(emitter: &mut Emitter, value: &Value, budget: &Budget) -> Result<(), Stop> {
    reserve(emitter, value, budget)?;
    let write = |emitter: &mut Emitter, value: &Value| write_directly(emitter, value, budget);
    match value {
        Value::Nil => emitter.word("null"),
        Value::Float(number) if number.is_nan() => emitter.word(".nan"),
        Value::Float(number) if number.is_infinite() => emitter.word(if *number > 0.0 { ".inf" } else { "-.inf" }),
        Value::Float(number) => emitter.word(&format_float(*number, b'g', None)),
        Value::String(text) => match text.to_str() {
            Some(text) => emitter.string(text),
            None => emitter.binary(text),
        },
        Value::Bytes(bytes) => emitter.sequence(bytes.iter(), |emitter, &byte| write(emitter, &Value::Uint8(byte)))?,
        Value::List(list) => emitter.sequence(list.iter(), write)?,
        Value::Map(map) => {
            emitter
                .mapping(map.entries().iter().map(|(key, value)| (key.to_string_lossy(), value)).collect(), write)?;
        }
        Value::Object(object) => match object.json() {
            Json::Value(Value::String(time)) if object.type_name() == "time.Time" => {
                emitter.word(&time.to_string_lossy())
            }
            Json::Value(value) => write(emitter, &object.string().map_or(value, Value::from))?,
            Json::Fields(_) => {
                emitter.record(
                    object.fields().iter().map(|(name, value)| (name.to_lowercase(), value)).collect(),
                    write,
                )?;
            }
        },
        _ => write_exact(emitter, value),
    }
    Ok(())
}

/// Writes a boolean or an integer.
fn write_exact(emitter: &mut Emitter, value: &Value) {
    match value.as_integer() {
        Some(number) => emitter.word(&number.to_string()),
        None => emitter.word(if value.is_true() { "true" } else { "false" }),
    }
}
