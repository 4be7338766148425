//! The language of `--set` and its kin: `a.b=1,list[0].c={x,y}`.
//!
//! ```
//! let mut values = helm_chart::Values::new();
//! helm_chart::strvals::set(&mut values, r"image.tag=7,hosts[1]=a\,b")?;
//! assert_eq!(serde_json::Value::Object(values), serde_json::json!({"image": {"tag": 7}, "hosts": [null, "a,b"]}));
//! # Ok::<(), helm_chart::strvals::Error>(())
//! ```

use std::io;

use serde_json::Value;

use crate::values::as_floats;
use crate::{HelmVersion, Values, merge_values};

/// Helm's bounds on an index and on the dots in a key.
const MAX_INDEX: usize = 65_536;
const MAX_DOTS: usize = 30;
/// Helm has no bound on `a[0][0]...`, but our stack has.
const MAX_STEPS: usize = 128;

/// Why a line of assignments cannot be applied.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A key is not followed by `=`.
    #[error("key {0:?} has no value (a comma in a value needs a backslash before it)")]
    NoValue(String),
    /// What stands between brackets is not a usable index.
    #[error("the index {0:?} is not a number from 0 to {MAX_INDEX}")]
    BadIndex(String),
    /// Something other than `.`, `[` or `=` follows an index.
    #[error("unexpected data at end of array index: {0:?}")]
    AfterIndex(String),
    /// A `{` is not closed.
    #[error("list must terminate with '}}'")]
    OpenList,
    /// A key has too many parts.
    #[error("a key is nested more than {MAX_DOTS} levels deep")]
    TooDeep,
    /// A key treats an earlier value as a map or a list, which it is not.
    #[error("cannot set a part of a value that is not {0}")]
    Conflict(&'static str),
    /// The value of `--set-json` is not JSON.
    #[error("invalid JSON: {0}")]
    Json(#[from] serde_json::Error),
    /// The file that `--set-file` names cannot be read.
    #[error("{path}: {source}")]
    File {
        /// As it was written.
        path: String,
        /// Why it cannot be read.
        source: io::Error,
    },
}

/// As `--set`: booleans, `null` and integers get their types.
pub fn set(values: &mut Values, line: &str) -> Result<(), Error> {
    Parser { rest: line, syntax: Syntax::Typed }.apply(values)
}

/// As `--set-string`: every leaf is a string.
pub fn set_string(values: &mut Values, line: &str) -> Result<(), Error> {
    Parser { rest: line, syntax: Syntax::Strings }.apply(values)
}

/// As `--set-json`: every value is JSON, in which numbers are floats.
pub fn set_json(values: &mut Values, line: &str) -> Result<(), Error> {
    Parser { rest: line, syntax: Syntax::Json }.apply(values)
}

/// As `--set-file`: every leaf is a path, and is replaced by the text that `read` gives for it.
pub fn set_file(values: &mut Values, line: &str, read: &dyn Fn(&str) -> io::Result<String>) -> Result<(), Error> {
    Parser { rest: line, syntax: Syntax::Files(read) }.apply(values)
}

/// As `--set-literal`: there is one assignment, and no comma, brace or backslash means anything in it.
pub fn set_literal(values: &mut Values, line: &str) -> Result<(), Error> {
    Parser { rest: line, syntax: Syntax::Literal }.apply(values)
}

impl HelmVersion {
    /// As [`set_json`], in this version of Helm.
    pub fn set_json(self, values: &mut Values, line: &str) -> Result<(), Error> {
        if !(self.behaviour().sets_json_objects && line.trim_start().starts_with('{')) {
            return set_json(values, line);
        }
        if let Value::Object(object) = as_floats(serde_json::from_str(line)?) {
            merge_values(values, object);
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Syntax<'a> {
    Typed,
    Strings,
    Json,
    Files(&'a dyn Fn(&str) -> io::Result<String>),
    Literal,
}

enum Step {
    Key(String),
    Index(usize),
}

struct Parser<'a> {
    rest: &'a str,
    syntax: Syntax<'a>,
}

impl Parser<'_> {
    fn apply(mut self, values: &mut Values) -> Result<(), Error> {
        let mut root = Value::Object(std::mem::take(values));
        let outcome = self.assignments(&mut root);
        if let Value::Object(changed) = root {
            *values = changed;
        }
        outcome
    }

    fn assignments(&mut self, root: &mut Value) -> Result<(), Error> {
        while let Some(path) = self.path()? {
            // When `a[0].b=` ends the line, Helm drops a list item that the assignment would have made.
            let keeps_new_items = !self.rest.is_empty()
                || matches!(self.syntax, Syntax::Json | Syntax::Literal)
                || matches!(path.last(), Some(Step::Index(_)));
            assign(root, &path, self.value()?, keeps_new_items)?;
        }
        Ok(())
    }

    /// Reads up to and including `=`. A line may end after a dot or a bracket, and then assigns nothing.
    fn path(&mut self) -> Result<Option<Vec<Step>>, Error> {
        let (mut path, mut dots) = (Vec::new(), 0);
        loop {
            let (key, mut stop) = self.until(if self.is_literal() { &['=', '[', '.'] } else { &['=', '[', ',', '.'] });
            match stop {
                None if key.is_empty() => return Ok(None),
                None | Some(',') => return Err(Error::NoValue(key)),
                Some('.') => dots += 1,
                Some(_) => {}
            }
            path.push(Step::Key(key));
            while stop == Some('[') && path.len() <= MAX_STEPS {
                path.push(Step::Index(self.index()?));
                let stray;
                (stray, stop) = self.until(&['=', '[', '.']);
                if !stray.is_empty() {
                    return Err(Error::AfterIndex(stray));
                }
            }
            if dots > MAX_DOTS || path.len() > MAX_STEPS {
                return Err(Error::TooDeep);
            }
            if stop == Some('=') {
                return Ok(Some(path));
            }
        }
    }

    fn index(&mut self) -> Result<usize, Error> {
        let (digits, stop) = self.until(&[']']);
        digits.parse().ok().filter(|&index| index <= MAX_INDEX && stop.is_some()).ok_or(Error::BadIndex(digits))
    }

    fn value(&mut self) -> Result<Value, Error> {
        match self.syntax {
            Syntax::Json => return self.json(),
            Syntax::Literal => return Ok(std::mem::take(&mut self.rest).into()),
            // Helm opens no file for a key at the very end of the line.
            Syntax::Files(_) if self.rest.is_empty() => return Ok("".into()),
            Syntax::Typed | Syntax::Strings | Syntax::Files(_) => {}
        }
        if !self.skip('{') {
            let (text, _) = self.until(&[',']);
            return self.leaf(text);
        }
        let mut items = Vec::new();
        loop {
            let (text, stop) = self.until(&[',', '}']);
            items.push(self.leaf(text)?);
            if stop.ok_or(Error::OpenList)? == '}' {
                self.skip(',');
                return Ok(items.into());
            }
        }
    }

    fn json(&mut self) -> Result<Value, Error> {
        self.rest = self.rest.trim_start();
        if self.rest.is_empty() || self.skip(',') {
            return Ok(Value::Null);
        }
        // Go ends a number or a word where it stops being one, and reads on from there as a key.
        let number_len = self.rest.find(|next| !"+-.0123456789eE".contains(next)).filter(|&len| len > 0);
        let word_len = ["true", "false", "null"].into_iter().find(|word| self.rest.starts_with(word)).map(str::len);
        let text = &self.rest[..number_len.or(word_len).unwrap_or(self.rest.len())];
        let mut stream = serde_json::Deserializer::from_str(text).into_iter();
        let value = stream.next().transpose()?.map_or(Value::Null, as_floats);
        self.rest = self.rest[stream.byte_offset()..].trim_start();
        self.skip(',');
        Ok(value)
    }

    fn leaf(&self, text: String) -> Result<Value, Error> {
        match self.syntax {
            Syntax::Typed => Ok(typed(text)),
            Syntax::Files(read) => read(&text).map(Value::from).map_err(|source| Error::File { path: text, source }),
            Syntax::Strings | Syntax::Json | Syntax::Literal => Ok(text.into()),
        }
    }

    fn is_literal(&self) -> bool {
        matches!(self.syntax, Syntax::Literal)
    }

    /// Reads up to and including one of `stops` that no backslash protects.
    fn until(&mut self, stops: &[char]) -> (String, Option<char>) {
        let (mut text, mut characters) = (String::new(), self.rest.chars());
        let stop = loop {
            match characters.next() {
                Some('\\') if !self.is_literal() => text.extend(characters.next()),
                Some(character) if !stops.contains(&character) => text.push(character),
                stop => break stop,
            }
        };
        self.rest = characters.as_str();
        (text, stop)
    }

    fn skip(&mut self, wanted: char) -> bool {
        self.rest.strip_prefix(wanted).inspect(|rest| self.rest = rest).is_some()
    }
}

fn typed(text: String) -> Value {
    match text.to_ascii_lowercase().as_str() {
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        // A leading zero keeps `007` a string.
        digits => match digits.parse::<i64>() {
            Ok(number) if digits == "0" || !digits.starts_with('0') => number.into(),
            _ => text.into(),
        },
    }
}

fn assign(target: &mut Value, path: &[Step], value: Value, keeps_new_items: bool) -> Result<(), Error> {
    let empty = |next: Option<&Step>| match next {
        Some(Step::Key(_)) => Value::Object(Values::new()),
        Some(Step::Index(_)) => Value::Array(Vec::new()),
        None => Value::Null,
    };
    match (path, target) {
        ([], target) => *target = value,
        ([Step::Key(key), ..], Value::Object(_)) if key.is_empty() => {}
        ([Step::Key(key), rest @ ..], Value::Object(map)) => {
            let child = map.entry(key).or_insert_with(|| empty(rest.first()));
            assign(child, rest, value, keeps_new_items)?;
            if matches!(rest, [Step::Key(_), ..]) && child.as_object().is_some_and(Values::is_empty) {
                return Err(Error::NoValue(key.clone()));
            }
        }
        ([Step::Index(index), rest @ ..], Value::Array(items)) => {
            if items.len() <= *index {
                if !keeps_new_items {
                    return Ok(());
                }
                items.resize(index + 1, Value::Null);
            }
            let item = &mut items[*index];
            if item.is_null() && !keeps_new_items && matches!(rest, [Step::Index(_), ..]) {
                return Ok(());
            }
            if item.is_null() || (matches!(rest, [Step::Key(_), ..]) && !item.is_object()) {
                *item = empty(rest.first());
            }
            assign(item, rest, value, keeps_new_items)?;
        }
        ([Step::Key(_), ..], _) => return Err(Error::Conflict("a map")),
        ([Step::Index(_), ..], _) => return Err(Error::Conflict("a list")),
    }
    Ok(())
}
