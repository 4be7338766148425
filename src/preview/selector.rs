//! A watch's selector, applied to labels that no API server has seen yet.

use std::collections::BTreeMap;

/// `selector` is as a watch holds it: terms such as `a in (x,y)`, `a notin (x)`, `a` and `!a`, with commas between.
pub fn matches(selector: &str, labels: &BTreeMap<String, String>) -> bool {
    let mut in_list = false;
    let ends_term = |c: char| {
        in_list = c == '(' || (in_list && c != ')');
        c == ',' && !in_list
    };
    selector.split(ends_term).filter(|term| !term.is_empty()).all(|term| match term.split_once(' ') {
        None => term.strip_prefix('!').map_or(labels.contains_key(term), |key| !labels.contains_key(key)),
        Some((key, test)) => {
            let (operator, list) = test.split_once('(').unwrap_or_default();
            let is_listed =
                list.trim_end_matches(')').split(',').any(|value| labels.get(key).is_some_and(|it| it == value));
            is_listed == (operator.trim() == "in")
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_term_must_hold() {
        let labels = [("tier".to_owned(), "web".to_owned())].into();
        for selector in ["", "tier", "!zone", "tier in (db,web),zone notin (a)"] {
            assert!(matches(selector, &labels), "{selector}");
        }
        for selector in ["zone", "!tier", "tier notin (db,web)", "tier in (web),zone in (a)"] {
            assert!(!matches(selector, &labels), "{selector}");
        }
    }
}
