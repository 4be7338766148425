//! `.helmignore`, which only looks like `.gitignore`.

use crate::Error;
use crate::glob::Pattern;

/// Keeps editors' swap files from being rendered.
const BUILT_IN: &str = "templates/.?*";

pub(super) struct Rules(Vec<Rule>);

struct Rule {
    pattern: Pattern,
    /// `!x` doesn't bring `x` back: it ignores everything else.
    negated: bool,
    folders_only: bool,
    whole_path: bool,
}

impl Rules {
    pub(super) fn parse(path: &str, bytes: &[u8]) -> Result<Self, Error> {
        let text = String::from_utf8_lossy(bytes);
        let lines = (1..).zip(text.lines().chain([BUILT_IN]).map(str::trim));
        let rules = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        let rules = rules
            .map(|(number, line)| Rule::parse(line).map_err(|problem| Error::at_line(path, bytes, number, problem)));
        rules.collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn ignores(&self, path: &str, is_folder: bool) -> bool {
        let name = path.rsplit('/').next().unwrap_or(path);
        self.0.iter().any(|rule| {
            let matches =
                (is_folder || !rule.folders_only) && rule.pattern.matches(if rule.whole_path { path } else { name });
            matches != rule.negated
        })
    }
}

impl Rule {
    fn parse(line: &str) -> Result<Self, &'static str> {
        if line.contains("**") {
            return Err("double-star (**) syntax is not supported");
        }
        let text = line.strip_prefix('!').unwrap_or(line);
        let text = text.strip_suffix('/').unwrap_or(text);
        Ok(Self {
            pattern: Pattern::for_paths(text.trim_start_matches('/')).ok_or("syntax error in pattern")?,
            negated: line.starts_with('!'),
            folders_only: line.ends_with('/'),
            whole_path: text.contains('/'),
        })
    }
}
