//! Holds values against [`Rules`].

use go_template::{Str, Value};

use super::{
    Measure, Members, Rule, Rules, Scalar, StringTestIndex, Subschema, TYPES, Validator, are_distinct, number,
};

/// Subschemas that apply inside each other to this depth are probably a cycle of references.
const MAX_DEPTH: usize = 1_024;

/// Whether a value is valid, or `None` if only `boon` can tell. `not`, `oneOf` and `if` need a "no" to be exact too.
type Verdict = Option<bool>;

impl Rules {
    pub(in super::super) fn judge(&self, values: &Value) -> Verdict {
        self.check(0, values, 0)
    }

    pub(in super::super) fn subschema_count(&self) -> usize {
        self.subschemas.len()
    }

    fn check(&self, subschema: Subschema, value: &Value, depth: usize) -> Verdict {
        if depth > MAX_DEPTH {
            return None;
        }
        all(&self.subschemas[subschema as usize], |rule| self.check_rule(rule, value, depth + 1))
    }

    fn check_rule(&self, rule: &Rule, value: &Value, depth: usize) -> Verdict {
        let check = |subschema: &Subschema| self.check(*subschema, value, depth);
        match (rule, value) {
            (Rule::Never, _) => Some(false),
            (Rule::Type(allowed), _) => Some(allowed & types_of(value) != 0),
            (Rule::Enum(choices), _) => any(choices.iter(), |choice| are_equal(choice, value)),
            (Rule::Bound(measure, holds, bound), _) => Some(measure.of(value).is_none_or(|found| holds(&found, bound))),
            (Rule::All(subschemas), _) => all(subschemas, check),
            (Rule::Any(subschemas), _) => any(subschemas, check),
            (Rule::One(subschemas), _) => {
                let matches: Option<usize> = subschemas.iter().map(|it| check(it).map(usize::from)).sum();
                Some(matches? == 1)
            }
            (Rule::Not(subschema), _) => Some(!check(subschema)?),
            (Rule::If { condition, then, otherwise }, _) => {
                let branch = if check(condition)? { then } else { otherwise };
                all(branch, check)
            }

            (Rule::String(test), Value::String(text)) => self.check_string(*test, text),

            (Rule::Required(names), Value::Map(map)) => {
                Some(names.iter().filter_map(Value::as_str).all(|name| map.contains_key(name)))
            }
            (Rule::Members(members), Value::Map(map)) => {
                all(map.entries().iter(), |(name, member)| self.check_member(members, name, member, depth))
            }
            (Rule::PropertyNames(subschema), Value::Map(map)) => {
                all(map.entries().iter(), |(name, _)| self.check(*subschema, &name.into(), depth))
            }
            (Rule::IfPresent(dependency), Value::Map(map)) if map.contains_key(&dependency.0) => {
                self.check_rule(&dependency.1, value, depth)
            }

            (Rule::Items(subschema), Value::List(items)) => all(items.iter(), |it| self.check(*subschema, it, depth)),
            (Rule::Contains(subschema), Value::List(items)) => {
                any(items.iter(), |item| self.check(*subschema, item, depth))
            }
            (Rule::UniqueItems, Value::List(items)) => are_distinct(items),

            // A rule for one type says nothing about the others.
            _ => Some(true),
        }
    }

    fn check_member(&self, members: &Members, name: &Str, value: &Value, depth: usize) -> Verdict {
        let mut subschemas = smallvec::SmallVec::<[Subschema; 4]>::new();
        if let Ok(index) = members.named.binary_search_by(|(known, _)| known.cmp(name)) {
            subschemas.push(members.named[index].1);
        }
        for &(pattern, subschema) in &members.patterns {
            if self.check_string(pattern, name)? {
                subschemas.push(subschema);
            }
        }
        if subschemas.is_empty() {
            subschemas.extend(members.others);
        }
        all(subschemas, |subschema| self.check(subschema, value, depth))
    }

    fn check_string(&self, test: StringTestIndex, text: &Str) -> Verdict {
        let test = &self.string_tests[test as usize];
        let validator = test.validator.get_or_init(|| Validator::compile_sound(&test.schema));
        Some(validator.as_ref()?.accepts(&text.to_string_lossy().into()))
    }
}

fn all<T>(items: impl IntoIterator<Item = T>, check: impl FnMut(T) -> Verdict) -> Verdict {
    items.into_iter().map(check).find(|verdict| *verdict != Some(true)).unwrap_or(Some(true))
}

fn any<T>(items: impl IntoIterator<Item = T>, check: impl FnMut(T) -> Verdict) -> Verdict {
    items.into_iter().map(check).find(|verdict| *verdict != Some(false)).unwrap_or(Some(false))
}

impl Measure {
    fn of(self, value: &Value) -> Option<f64> {
        match self {
            Self::Number => number(value),
            Self::Characters => value.as_str().map(|text| text.to_string_lossy().chars().count() as f64),
            Self::Items => value.as_list().map(|items| items.len() as f64),
            Self::Properties => value.as_map().map(|map| map.len() as f64),
        }
    }
}

/// The bits of [`Rule::Type`] that a value has. A whole number has two.
fn types_of(value: &Value) -> u8 {
    let names: &[&str] = match value {
        Value::List(_) => &["array"],
        Value::Bool(_) => &["boolean"],
        Value::Map(_) => &["object"],
        Value::String(_) => &["string"],
        _ => match number(value) {
            Some(number) if number.fract() == 0.0 => &["integer", "number"],
            Some(_) => &["number"],
            None => &["null"],
        },
    };
    TYPES.iter().enumerate().filter(|(_, name)| names.contains(name)).map(|(bit, _)| 1 << bit).sum()
}

fn are_equal(a: &Value, b: &Value) -> Verdict {
    match (Scalar::of(a), Scalar::of(b)) {
        (None, None) => None,
        (a, b) => Some(a == b),
    }
}
