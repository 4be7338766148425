//! `toToml`, in the layout of BurntSushi/toml, and `fromToml`.

use go_template::strconv::format_float;
use go_template::{Budget, Element, Error, Function, Json, List, Map, Param, Str, Type, Value};
use jiff::tz::TimeZone;
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use toml_datetime::{Datetime, Offset};

use crate::version::TomlFloats::{self, Decimal, Shortest};

/// `toToml` and `mustToToml`.
pub(super) static WITH_DECIMAL_FLOATS: [Function; 2] = [
    Function::new("toToml", &[Param::Any], |evaluator, args| to_toml(&args[0], Decimal, evaluator.budget())),
    Function::new("mustToToml", &[Param::Any], |evaluator, args| encode(&args[0], Decimal, evaluator.budget())),
];
pub(super) static WITH_SHORTEST_FLOATS: [Function; 2] = [
    Function::new("toToml", &[Param::Any], |evaluator, args| to_toml(&args[0], Shortest, evaluator.budget())),
    Function::new("mustToToml", &[Param::Any], |evaluator, args| encode(&args[0], Shortest, evaluator.budget())),
];

/// The parser takes at most this many bytes for each byte of text.
const PARSER_GROWTH: usize = 128;

static TABLES: Type = Type::plain("[]map[string]interface {}", Element::Other);

pub(super) fn decode(text: &Str, budget: &Budget) -> Result<Value, Error> {
    super::charge_parse(budget, text.len() * PARSER_GROWTH)?;
    let text = text.to_str().ok_or_else(|| Error::new("toml: the text is not valid UTF-8"))?;
    let table = DeTable::parse(text).map_err(|error| {
        let line = error.span().map_or(0, |span| memchr::memchr_iter(b'\n', &text.as_bytes()[..span.start]).count());
        Error::new(format!("toml: line {}: {}", line + 1, error.message()))
    })?;
    convert_table(table.get_ref(), text)
}

fn convert_table(table: &DeTable, source: &str) -> Result<Value, Error> {
    let entries = table.iter().map(|(key, value)| Ok((&**key.get_ref(), convert(value, source)?)));
    entries.collect::<Result<Map, _>>().map(Value::from)
}

fn convert(value: &Spanned<DeValue>, source: &str) -> Result<Value, Error> {
    let out_of_range = |number: &str| Error::new(format!("toml: {number} is out of range"));
    Ok(match value.get_ref() {
        DeValue::String(text) => (**text).into(),
        DeValue::Boolean(value) => (*value).into(),
        DeValue::Integer(it) => {
            Value::Int64(i64::from_str_radix(it.as_str(), it.radix()).map_err(|_| out_of_range(it.as_str()))?)
        }
        DeValue::Float(it) => Value::Float(it.as_str().parse().map_err(|_| out_of_range(it.as_str()))?),
        DeValue::Datetime(time) => convert_time(time).map_err(|_| out_of_range(&time.to_string()))?,
        DeValue::Table(table) => convert_table(table, source)?,
        DeValue::Array(items) => {
            let has_headers =
                source[value.span().start..].starts_with("[[") && items.iter().all(|item| item.get_ref().is_table());
            let items = items.iter().map(|item| convert(item, source)).collect::<Result<_, _>>()?;
            List::typed(if has_headers { &TABLES } else { &Type::LIST }, items).into()
        }
    })
}

/// What is left out of a local date or time is zero, and its zone is UTC.
fn convert_time(time: &Datetime) -> Result<Value, jiff::Error> {
    let date = time.date.map_or_else(|| "0000-01-01".to_owned(), |date| date.to_string());
    let clock = time.time.map_or_else(|| "00:00".to_owned(), |clock| clock.to_string());
    let zone = match time.offset {
        Some(Offset::Custom { minutes }) => TimeZone::fixed(jiff::tz::Offset::from_seconds(i32::from(minutes) * 60)?),
        Some(Offset::Z) | None => TimeZone::UTC,
    };
    Ok(sprig::time_value(&format!("{date}T{clock}").parse::<jiff::civil::DateTime>()?.to_zoned(zone)?))
}

/// A value that TOML cannot hold gives the error's text in place of a document.
fn to_toml(value: &Value, floats: TomlFloats, budget: &Budget) -> Result<Value, Error> {
    match super::unless_limit(encode(value, floats, budget))? {
        Err(error) if !value.is_nil() => Ok(error.message().into()),
        outcome => outcome,
    }
}

fn encode(value: &Value, floats: TomlFloats, budget: &Budget) -> Result<Value, Error> {
    if value.is_nil() {
        return Err(Error::new("reflect: call of reflect.Value.Type on zero Value"));
    }
    budget.admit(value)?;
    let mut writer = Writer { out: Vec::new(), path: Vec::new(), floats, budget };
    writer.root(value)?;
    Ok(writer.out.into())
}

/// How a value is written under its key.
#[derive(PartialEq)]
enum Form {
    Absent,
    Inline,
    Table,
    Tables,
}

fn form(value: &Value) -> Result<Form, Error> {
    Ok(match value {
        Value::Nil => Form::Absent,
        Value::Map(map) if map.is_nil() => Form::Absent,
        Value::List(list) if list.is_nil() => Form::Absent,
        Value::Map(_) => Form::Table,
        Value::Object(object) if matches!(object.json(), Json::Fields(_)) => Form::Table,
        Value::List(list) => {
            let mut all_tables = !list.is_empty();
            for item in list.iter() {
                match form(item)? {
                    Form::Absent => return Err(Error::new("toml: cannot encode array with nil element")),
                    other => all_tables &= other == Form::Table,
                }
            }
            if all_tables { Form::Tables } else { Form::Inline }
        }
        _ => Form::Inline,
    })
}

/// The entries of a map or a struct, with tables last, since a header ends the table before it.
fn entries(table: &Value) -> Result<Vec<(Str, Value, Form)>, Error> {
    let pairs = match table {
        Value::Object(object) => object.fields().into_iter().map(|(name, value)| (name.into(), value)).collect(),
        _ => table.as_map().map(|map| map.entries().to_vec()).unwrap_or_default(),
    };
    let entries = pairs.into_iter().map(|(key, value)| form(&value).map(|form| (key, value, form)));
    let mut entries = entries.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(|(.., form)| matches!(form, Form::Table | Form::Tables));
    Ok(entries)
}

struct Writer<'a> {
    out: Vec<u8>,
    path: Vec<Str>,
    floats: TomlFloats,
    budget: &'a Budget,
}

impl Writer<'_> {
    fn root(&mut self, value: &Value) -> Result<(), Error> {
        match form(value)? {
            Form::Absent => Ok(()),
            Form::Inline => self.inline(value),
            Form::Table => self.table(value),
            Form::Tables => Err(Error::new("toml: top-level values must be Go maps or structs")),
        }
    }

    fn table(&mut self, table: &Value) -> Result<(), Error> {
        for (key, value, form) in entries(table)? {
            self.path.push(key.clone());
            match form {
                Form::Absent => {}
                Form::Inline => {
                    self.indent()?;
                    self.pair(&key, &value)?;
                    self.put("\n");
                }
                Form::Table => self.section(&value, ["[", "]\n"], self.path.len() == 1)?,
                Form::Tables => {
                    let items = value.as_list().into_iter().flat_map(|list| list.iter());
                    items.into_iter().try_for_each(|item| self.section(item, ["[[", "]]\n"], true))?;
                }
            }
            self.path.pop();
        }
        Ok(())
    }

    fn section(&mut self, table: &Value, [open, close]: [&str; 2], spaced: bool) -> Result<(), Error> {
        if spaced && !self.out.is_empty() {
            self.put("\n");
        }
        self.indent()?;
        self.put(open);
        for (index, key) in self.path.clone().iter().enumerate() {
            self.put(if index == 0 { "" } else { "." });
            self.key(key)?;
        }
        self.put(close);
        self.table(table)
    }

    fn pair(&mut self, key: &Str, value: &Value) -> Result<(), Error> {
        self.key(key)?;
        self.put(" = ");
        self.inline(value)
    }

    fn inline(&mut self, value: &Value) -> Result<(), Error> {
        match value {
            Value::String(text) => self.quoted(text)?,
            Value::Bool(value) => self.put(&value.to_string()),
            Value::Float(number) if number.is_nan() => self.put("nan"),
            Value::Float(number) if number.is_infinite() => self.put(&number.to_string()),
            Value::Float(number) => {
                let text = format_float(*number, if self.floats == Decimal { b'f' } else { b'g' }, None);
                self.put(&text);
                self.put(if text.contains(['.', 'e']) { "" } else { ".0" });
            }
            Value::Bytes(bytes) => self.array(bytes.iter().map(|&byte| Value::Uint8(byte)))?,
            Value::List(list) => self.array(list.iter().cloned())?,
            Value::Map(_) => self.inline_table(value)?,
            Value::Object(object) => match object.json() {
                Json::Value(Value::String(time)) if object.type_name() == "time.Time" => {
                    self.out.extend_from_slice(&time)
                }
                Json::Value(value) => self.inline(&object.string().map_or(value, Value::from))?,
                Json::Fields(_) => self.inline_table(value)?,
            },
            _ => self.put(&value.as_integer().unwrap_or(0).to_string()),
        }
        self.budget.reserve(self.out.len())
    }

    fn array(&mut self, items: impl Iterator<Item = Value>) -> Result<(), Error> {
        self.put("[");
        for (index, item) in items.enumerate() {
            self.put(if index == 0 { "" } else { ", " });
            self.inline(&item)?;
        }
        self.put("]");
        Ok(())
    }

    /// A null is left out, but the comma before it is not.
    fn inline_table(&mut self, table: &Value) -> Result<(), Error> {
        let entries = entries(table)?;
        self.put("{");
        for (index, (key, value, _)) in entries.iter().enumerate().filter(|(_, (.., form))| *form != Form::Absent) {
            self.pair(key, value)?;
            self.put(if index + 1 < entries.len() { ", " } else { "" });
        }
        self.put("}");
        Ok(())
    }

    fn key(&mut self, key: &Str) -> Result<(), Error> {
        if key.is_empty() || !key.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte)) {
            return self.quoted(key);
        }
        self.out.extend_from_slice(key);
        Ok(())
    }

    fn quoted(&mut self, text: &[u8]) -> Result<(), Error> {
        let escapes = text.iter().filter(|byte| byte.is_ascii_control()).count();
        self.budget.reserve(self.out.len() + text.len() + escapes * r"u0000".len())?;
        self.put("\"");
        for &byte in text {
            match byte {
                b'"' | b'\\' => self.out.extend([b'\\', byte]),
                b'\x08' => self.put(r"\b"),
                b'\t' => self.put(r"\t"),
                b'\n' => self.put(r"\n"),
                b'\x0C' => self.put(r"\f"),
                b'\r' => self.put(r"\r"),
                _ if byte.is_ascii_control() => self.put(&format!(r"\u{byte:04x}")),
                _ => self.out.push(byte),
            }
        }
        self.put("\"");
        Ok(())
    }

    fn indent(&mut self) -> Result<(), Error> {
        self.out.extend(std::iter::repeat_n(b' ', 2 * (self.path.len() - 1)));
        self.budget.spend(self.path.len())?;
        self.budget.reserve(self.out.len())
    }

    fn put(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }
}
