//! Gets a file that watches.yaml names into the operator's image. These functions are pure.

use std::path::{Component, Path};

use crate::pattern;

/// Takes a file's text and a path, and returns the text with the path added, unless it needs no change.
type Edit = fn(&str, &str) -> Option<String>;

pub const EDITS: [(&str, Edit); 2] = [("Dockerfile", with_copy), (".dockerignore", with_exception)];

/// The path as a Dockerfile would write it. `None` if it is outside the project, and so must be mounted.
pub fn in_context(path: &Path) -> Option<String> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    let names = parts.map(|part| if let Component::Normal(name) = part { name.to_str() } else { None });
    Some(names.collect::<Option<Vec<_>>>()?.join("/")).filter(|path| !path.contains(char::is_whitespace))
}

/// The Dockerfile with `path` copied beside watches.yaml. `None` if it needs no change, or has no line to go by.
fn with_copy(dockerfile: &str, path: &str) -> Option<String> {
    let sources = |line: &str| {
        let mut words: Vec<String> = line.split_whitespace().map(str::to_owned).collect();
        words.pop();
        if words.first().is_some_and(|word| word == "COPY" || word == "ADD") { words } else { Vec::new() }
    };
    if dockerfile.lines().flat_map(sources).any(|source| covers(&source, path)) {
        return None;
    }
    let is_model = |line: &&str| !sources(line).is_empty() && line.matches("watches.yaml").count() == 2;
    let model = dockerfile.lines().rfind(is_model)?;
    Some(dockerfile.replacen(
        model,
        &format!("{model}{}{}", newline(dockerfile), model.replace("watches.yaml", path)),
        1,
    ))
}

/// The .dockerignore with `path` let through. `None` if it needs no change.
pub fn with_exception(ignored: &str, path: &str) -> Option<String> {
    let last = ignored.lines().map(str::trim).rfind(|line| covers(line.trim_start_matches('!'), path))?;
    let newline = newline(ignored);
    (!last.starts_with('!')).then(|| format!("{}{newline}!{path}{newline}", ignored.trim_end()))
}

fn covers(written: &str, path: &str) -> bool {
    let written = written.trim_start_matches("./").trim_matches('/');
    written == "."
        || (!written.is_empty() && (pattern::matches(written, path) || pattern::matches(&format!("{written}/*"), path)))
}

fn newline(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_added_unless_it_gets_into_the_image_already() {
        let head = "FROM base\nCOPY watches.yaml ${HOME}/watches.yaml\n";
        assert_eq!(with_copy(head, "api/a.yaml").unwrap(), format!("{head}COPY api/a.yaml ${{HOME}}/api/a.yaml\n"));
        for source in ["api", "./api/", "api/*.yaml", "."] {
            assert_eq!(with_copy(&format!("{head}COPY --chown=1 {source} /a\n"), "api/a.yaml"), None, "{source}");
        }
        assert_eq!(with_exception("*\n!bin", "api/a.yaml").unwrap(), "*\n!bin\n!api/a.yaml\n");
        assert_eq!(with_exception("*\n!api\n", "api/a.yaml"), None);
        assert_eq!(with_exception("bin\n\n", "api/a.yaml"), None);
    }
}
