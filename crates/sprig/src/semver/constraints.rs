//! Ranges of versions.

use super::version::Pieces;
use super::{Error, Version};

/// Alternatives separated by `||`, each a list of comparisons that must all hold, such as `>=1.2, <2 || 3.x`.
///
/// A pre-release matches only an alternative that names a pre-release itself.
#[derive(Clone, Debug)]
pub struct Constraints {
    alternatives: Vec<Vec<Comparison>>,
}

#[derive(Clone, Debug)]
struct Comparison {
    operator: Operator,
    /// With zeros from the first wildcard on.
    version: Version,
    /// How many numbers come before a wildcard or the end: 0 for `*`, 2 for `1.2` and `1.2.x`.
    given: usize,
}

#[derive(Clone, Copy, Debug)]
enum Operator {
    Equal,
    NotEqual,
    Greater,
    AtLeast,
    Less,
    AtMost,
    Tilde,
    Caret,
}

/// Longer spellings first.
const OPERATORS: [(&str, Operator); 11] = [
    (">=", Operator::AtLeast),
    ("=>", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("=<", Operator::AtMost),
    ("!=", Operator::NotEqual),
    ("~>", Operator::Tilde),
    (">", Operator::Greater),
    ("<", Operator::Less),
    ("=", Operator::Equal),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
];

impl Constraints {
    /// Reads constraints.
    pub fn parse(text: &str) -> Result<Constraints, Error> {
        let alternatives = text.split("||").map(|alternative| {
            let terms = terms(alternative).ok_or_else(|| Error::Constraint(alternative.to_owned()))?;
            terms.into_iter().map(|(operator, pieces)| Comparison::new(operator, pieces)).collect()
        });
        Ok(Constraints { alternatives: alternatives.collect::<Result<_, _>>()? })
    }

    /// Whether `version` satisfies them.
    pub fn matches(&self, version: &Version) -> bool {
        self.alternatives.iter().any(|comparisons| {
            let names_prerelease = comparisons.iter().any(|comparison| !comparison.version.prerelease.is_empty());
            (names_prerelease || version.prerelease.is_empty())
                && comparisons.iter().all(|comparison| comparison.holds(version))
        })
    }
}

fn is_space(character: char) -> bool {
    character.is_ascii_whitespace()
}

/// The comparisons of one alternative, with `a - b` spelled out.
fn terms(text: &str) -> Option<Vec<(Operator, Pieces<'_>)>> {
    let mut terms = Vec::new();
    for group in text.split(',') {
        let first_of_group = terms.len();
        let mut rest = group.trim_start_matches(is_space);
        while terms.len() == first_of_group || !rest.is_empty() {
            let operator = OPERATORS.iter().find(|(spelling, _)| rest.starts_with(spelling));
            rest = &rest[operator.map_or(0, |(spelling, _)| spelling.len())..];
            let version = take_version(&mut rest)?;
            match rest.strip_prefix('-').filter(|upper| upper.starts_with(is_space)) {
                Some(upper) if operator.is_none() && terms.len() == first_of_group => {
                    rest = upper;
                    terms.extend([(Operator::AtLeast, version), (Operator::AtMost, take_version(&mut rest)?)]);
                }
                _ => terms.push((operator.map_or(Operator::Equal, |(_, operator)| *operator), version)),
            }
        }
    }
    Some(terms)
}

/// Takes a version and the space around it.
fn take_version<'a>(text: &mut &'a str) -> Option<Pieces<'a>> {
    let trimmed = text.trim_start_matches(is_space);
    let (version, rest) = trimmed.split_once(is_space).unwrap_or((trimmed, ""));
    *text = rest.trim_start_matches(is_space);
    Pieces::split(version, |byte| byte.is_ascii_digit() || b"xX*|".contains(&byte))
}

impl Comparison {
    fn new(operator: Operator, mut pieces: Pieces<'_>) -> Result<Comparison, Error> {
        let given = pieces.numbers.iter().take_while(|number| !matches!(**number, "" | "x" | "X" | "*")).count();
        pieces.numbers[given..].fill("");
        Ok(Comparison { operator, version: pieces.to_version().map_err(|_| Error::ConstraintVersion)?, given })
    }

    fn holds(&self, version: &Version) -> bool {
        let bound = &self.version;
        let leading = |count: usize| version.numbers[..count].cmp(&bound.numbers[..count]);
        match (self.operator, self.given) {
            (Operator::Less, _) => version < bound,
            (Operator::AtLeast, _) => version >= bound,
            (Operator::Equal, 3) => version == bound,
            // With these three, a bare `*` is taken for `0.0.0` or `0.0`, not for any version.
            (Operator::NotEqual, 0 | 3) => version != bound,
            (Operator::Greater, 0 | 3) => version > bound,
            (Operator::AtMost, 0) => leading(2).is_le(),
            (Operator::AtMost, 3) => version <= bound,
            (Operator::NotEqual, given) => {
                leading(given).is_ne() || (given == 2 && version.prerelease != bound.prerelease)
            }
            (Operator::Greater, given) => leading(given).is_gt(),
            (Operator::AtMost, given) => leading(given).is_le(),
            (Operator::Equal | Operator::Tilde, 0 | 3) if bound.numbers == [0; 3] => version >= bound,
            (Operator::Equal | Operator::Tilde, given) => version >= bound && leading(given.min(2)).is_eq(),
            (Operator::Caret, given) => {
                let fixed = bound.numbers.iter().position(|&number| number > 0).map_or(given, |index| index + 1);
                version >= bound && leading(if given == 0 { 3 } else { fixed }).is_eq()
            }
        }
    }
}
