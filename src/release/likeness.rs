//! Whether a stored render could have come from the same inputs as two fresh ones.

use jiff::SignedDuration;
use serde_json::Value;

use super::manifest;

/// How far to move the clock for the second render. It changes every field of a date, from the second to the year.
pub const SKEW: SignedDuration = SignedDuration::from_secs(((400 * 24 + 13) * 60 + 17) * 60 + 19);

/// `first` and `second` were rendered with different randomness and clocks. Wherever they agree, `stored` must too.
pub fn differs_only_by_chance(stored: &str, first: &str, second: &str) -> bool {
    let count = |text| manifest::pieces(text).count();
    let alike = |((stored, first), second): ((&str, &str), &str)| {
        stored == first
            || match [stored, first, second].map(manifest::trees) {
                [Ok(stored), Ok(first), Ok(second)] => same(&stored.into(), &first.into(), &second.into()),
                _ => false,
            }
    };
    count(stored) == count(first)
        && count(first) == count(second)
        && manifest::pieces(stored).zip(manifest::pieces(first)).zip(manifest::pieces(second)).all(alike)
}

fn same(stored: &Value, first: &Value, second: &Value) -> bool {
    match (stored, first, second) {
        (Value::Object(stored), Value::Object(first), Value::Object(second)) => {
            stored.keys().eq(first.keys())
                && first.keys().eq(second.keys())
                && stored.values().zip(first.values()).zip(second.values()).all(|((s, a), b)| same(s, a, b))
        }
        (Value::Array(stored), Value::Array(first), Value::Array(second)) => {
            stored.len() == first.len()
                && first.len() == second.len()
                && stored.iter().zip(first).zip(second).all(|((s, a), b)| same(s, a, b))
        }
        _ if [stored, first, second].iter().any(|value| value.is_object() || value.is_array()) => false,
        _ => stored == first || first != second,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_leaves_that_vary_between_renders_are_excused() {
        let alike = |stored| differs_only_by_chance(stored, "{a: 1, password: x}", "{a: 1, password: z}");
        assert!(alike("{a: 1, password: old}"));
        for stored in
            ["{a: 2, password: old}", "{a: 1}", "{a: 1, password: {b: c}}", "{a: 1, password: old}\n---\n{b: 1}"]
        {
            assert!(!alike(stored), "{stored}");
        }
    }
}
