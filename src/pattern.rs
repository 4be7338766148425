//! The patterns in watches.yaml and in schemas.

use std::sync::LazyLock;

use regex::Regex;

/// A pattern in which `*` stands for any text, or a regular expression, as kustomize's targets have.
pub enum Pattern {
    Wildcards(String),
    Regex(Regex),
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is neither a name with * for any text, nor a regular expression")]
pub struct InvalidPattern(String);

impl Pattern {
    pub fn new(text: &str) -> Result<Self, InvalidPattern> {
        if !text.contains(".*") && !text.contains(['[', '(', '{', '|', '+', '?', '^', '$', '\\']) {
            return Ok(Self::Wildcards(text.to_owned()));
        }
        Regex::new(&format!("^(?:{text})$")).map(Self::Regex).map_err(|_| InvalidPattern(text.to_owned()))
    }

    pub fn matches(&self, text: &str) -> bool {
        match self {
            Self::Wildcards(pattern) => matches(pattern, text),
            Self::Regex(regex) => regex.is_match(text),
        }
    }
}

/// Matches a pattern in which `*` stands for any text.
pub fn matches(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
    let rest = text.strip_prefix(head).and_then(|rest| rest.strip_suffix(last));
    rest.and_then(|rest| middle.split('*').try_fold(rest, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

/// Why a regular expression cannot be the `pattern` of a CRD, which both Go and the operator must compile.
pub fn refusal_for_crd(text: &str) -> Option<String> {
    static ONLY_IN_RUST: LazyLock<Regex> = LazyLock::new(|| {
        let counts = r"\{(\d*,)?(100[1-9]|10[1-9]\d|1[1-9]\d\d|[2-9]\d{3}|\d{5,})[,}]";
        Regex::new(&format!(r"\\[uU]|\\[pP]\{{\w{{3}}|\(\?[xuR<]|{counts}")).expect("the pattern is valid")
    });
    match Regex::new(text) {
        Err(_) if text.contains(r"\w-") => Some(r"inside [], write the hyphen after \w as \-".into()),
        Err(error) => {
            Some(error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned())
        }
        Ok(_) => ONLY_IN_RUST.find(text).map(|part| format!("the API server may not take `{}`", part.as_str())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_the_whole_name() {
        let cases = [
            ("*-web", "shop-web", true),
            ("*-web", "shop-web-2", false),
            (".*-web", "shop-web", true),
            ("web|api", "api", true),
            ("web|api", "web-2", false),
            ("a.b", "a-b", false),
        ];
        for (pattern, name, expected) in cases {
            assert_eq!(Pattern::new(pattern).unwrap().matches(name), expected, "{pattern} {name}");
        }
        assert!(Pattern::new("(web").is_err());
    }
}
