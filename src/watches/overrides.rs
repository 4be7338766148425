//! The four steps that turn `overrideValues` into values: to text, environment, Go template, `--set-string`.

use helm_chart::{Values, strvals};
use serde_json::Value;

use super::Overrides;
use crate::json::Object;

#[derive(Debug, thiserror::Error)]
#[error("{key}: {cause}")]
pub struct Error {
    pub key: String,
    cause: String,
}

pub fn expand(written: &Object) -> Result<Overrides, Error> {
    expand_with(written, &environment)
}

fn expand_with(written: &Object, variable: &dyn Fn(&str) -> String) -> Result<Overrides, Error> {
    let mut overrides = Overrides::default();
    for (key, value) in written {
        let error = |cause: String| Error { key: key.clone(), cause };
        let text = scalar(value)
            .ok_or_else(|| error("it must be a scalar; write a.b: c, or put nested values under `values`".into()))?;
        let text =
            helm_chart::expand_template(&substitute(&text, variable)).map_err(|cause| error(cause.to_string()))?;
        // A value such as `x,y` is not valid for `--set-string`. The Go operator fails on it; here it is plain text.
        let parses = strvals::set_string(&mut Values::new(), &format!("{key}={text}")).is_ok();
        let assignment = if parses { format!("{key}={text}") } else { format!("{key}={}", escape_commas(&text)) };
        strvals::set_string(&mut overrides.values, &assignment).map_err(|cause| error(cause.to_string()))?;
        overrides.flat.push((key.clone(), text));
    }
    Ok(overrides)
}

/// Expands `$VAR` in every string of the tree.
pub fn expand_strings(value: &mut Value) {
    match value {
        Value::String(text) => *text = substitute(text, &environment),
        Value::Array(items) => items.iter_mut().for_each(expand_strings),
        Value::Object(fields) => fields.values_mut().for_each(expand_strings),
        _ => {}
    }
}

fn environment(name: &str) -> String {
    std::env::var_os(name).unwrap_or_default().to_string_lossy().into_owned()
}

/// A scalar as sigs.k8s.io/yaml prints it into a string field: floats as `%g` at 32 bits.
pub fn scalar(value: &Value) -> Option<String> {
    Some(match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => {
            let float = number.as_f64()? as f32;
            let scientific = format!("{float:e}");
            match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
                Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
                _ => float.to_string(),
            }
        }
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        Value::Array(_) | Value::Object(_) => return None,
    })
}

/// Gives the results of Go's `os.ExpandEnv`, which has no escape and no default syntax.
fn substitute(text: &str, variable: &dyn Fn(&str) -> String) -> String {
    let mut result = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        result.push_str(before);
        let word = after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(after.len());
        let (name, tail) = match after.strip_prefix('{') {
            Some(braced) => braced.split_once('}').unwrap_or(("", braced)),
            None if after.starts_with(|c: char| c.is_ascii_digit() || "*#$@!?-".contains(c)) => after.split_at(1),
            None => after.split_at(word),
        };
        if tail.len() == after.len() {
            result.push('$');
        } else if !name.is_empty() {
            result.push_str(&variable(name));
        }
        rest = tail;
    }
    result + rest
}

fn escape_commas(text: &str) -> String {
    let mut result = String::new();
    let mut escaped = false;
    for c in text.chars() {
        if c == ',' && !escaped {
            result.push('\\');
        }
        escaped = c == '\\' && !escaped;
        result.push(c);
    }
    result
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn values(yaml: &str) -> Result<Value, Error> {
        let written = helm_chart::yaml::parse(yaml).unwrap();
        let variable = |name: &str| if name == "FOO" { "foo".into() } else { String::new() };
        expand_with(written.as_object().unwrap(), &variable).map(|overrides| overrides.values.into())
    }

    #[test]
    fn values_go_through_the_steps_of_the_go_operator() {
        for (written, expected) in [
            ("3000", "3000"),
            ("yes", "true"),
            ("1.10", "1.1"),
            ("3.14159265358979", "3.1415927"),
            ("12345678.5", "1.2345678e+07"),
            ("010", "8"),
            ("null", ""),
            ("a${FOO}b$FOO", "afoobfoo"),
            ("a$$b$1c${}d", "abcd"),
            ("${NOPE:-d}", ""),
            ("a${FOO", "aFOO"),
            ("a$ b$", "a$ b$"),
            ("'{{ \"$FOO\" | upper }}'", "FOO"),
            ("'{{ .Values.x }}'", "<no value>"),
            ("'null'", "null"),
            ("a=b", "a=b"),
            ("a\\,b", "a,b"),
            ("x,y\\,z", "x,y,z"),
        ] {
            assert_eq!(values(&format!("k: {written}")).unwrap(), json!({"k": expected}), "{written}");
        }
    }

    #[test]
    fn keys_are_paths() {
        assert_eq!(
            values("a\\.b/c: '{x,y}'\nl[1].n: a,x.y=b").unwrap(),
            json!({"a.b/c": ["x", "y"], "l": [null, {"n": "a"}], "x": {"y": "b"}})
        );
        assert_eq!(values("l[x]: 1").unwrap_err().key, "l[x]");
    }
}
