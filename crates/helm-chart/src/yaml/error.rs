//! Why a text is not YAML, in our words and in go-yaml's.

use std::fmt;

use super::parser::{MAX_DEPTH, MAX_WEIGHT};

/// A fault in a YAML text. The message never quotes the text, which may be a Secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Details {
    line: usize,
    problem: Problem,
    hint: Option<&'static str>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Problem {
    Encoding(&'static str),
    Token(&'static str),
    Grammar(&'static str),
    /// Noticed only at a later line, which is the one that go-yaml names.
    MissingColon {
        noticed_at: usize,
    },
    UnknownAnchor(String),
    RecursiveAnchor(String),
    WrongTag {
        text: String,
        found: &'static str,
        wanted: &'static str,
    },
    BadBinary,
    BadMerge,
    BadKey,
    NotFinite(&'static str),
    TooDeep,
    TooLarge,
    /// The caller's limit, where `TooLarge` is the one that every document has.
    OutOfMemory,
}

impl Error {
    pub(super) fn new(line: usize, problem: Problem) -> Self {
        Self(Box::new(Details { line, problem, hint: None }))
    }

    pub(super) fn with_hint(mut self, source: &str) -> Self {
        self.0.hint = hint_near(source, self.0.line).filter(|_| !self.is_limit());
        self
    }

    /// The line of the fault, counted from 1.
    pub fn line(&self) -> usize {
        self.0.line
    }

    /// What is wrong, without the line.
    pub fn problem(&self) -> impl fmt::Display {
        &self.0
    }

    pub(crate) fn after_lines(mut self, lines: usize) -> Self {
        self.0.line += lines;
        self
    }

    /// Whether one of our limits refused a text that Helm might read.
    pub(crate) fn is_limit(&self) -> bool {
        matches!(self.0.problem, Problem::TooDeep | Problem::TooLarge | Problem::OutOfMemory)
    }

    /// Whether the text was refused for the caller's limit on memory, and may be read with a higher one.
    pub fn is_out_of_memory(&self) -> bool {
        matches!(self.0.problem, Problem::OutOfMemory)
    }

    /// The text that `fromYaml` hands to a chart. go-yaml names no line for the first one, and is one short for faults
    /// of grammar.
    pub(crate) fn in_helms_words(&self) -> String {
        let Details { line, problem, .. } = &*self.0;
        let text = match problem {
            Problem::Token(_) if *line > 1 => format!("line {line}: {problem}"),
            Problem::Grammar(_) if *line > 1 => format!("line {}: {problem}", line - 1),
            Problem::MissingColon { noticed_at } if *noticed_at > 1 => format!("line {noticed_at}: {problem}"),
            Problem::UnknownAnchor(name) => format!("unknown anchor '{name}' referenced"),
            Problem::RecursiveAnchor(name) => format!("anchor '{name}' value contains itself"),
            Problem::WrongTag { text, found, wanted } => format!("cannot decode !!{found} `{text}` as a !!{wanted}"),
            Problem::NotFinite(value) => {
                return format!("error converting YAML to JSON: json: unsupported value: {value}");
            }
            _ => problem.to_string(),
        };
        format!("error converting YAML to JSON: yaml: {text}")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "line {}: {}", self.line(), self.problem())
    }
}

impl std::error::Error for Error {}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.problem.fmt(f)?;
        self.hint.map_or(Ok(()), |hint| write!(f, " ({hint})"))
    }
}

/// Looks on the line of a fault, and a few before it, for a slip that the parser's words would not reveal.
pub(super) fn hint_near(source: &str, line: usize) -> Option<&'static str> {
    const LINES: usize = 4;
    source.lines().take(line).skip(line.saturating_sub(LINES)).filter_map(hint).last()
}

fn hint(line: &str) -> Option<&'static str> {
    let line = line.trim_start_matches(' ');
    if line.starts_with('\t') {
        Some("indent with spaces, not tabs")
    } else if line.starts_with('\u{A0}') || line.contains(":\u{A0}") || line.starts_with("-\u{A0}") {
        Some("a no-break space, U+00A0, stands where a plain space should")
    } else if line.starts_with("```") {
        Some("remove the Markdown fence")
    } else if line.starts_with("//") {
        Some("a comment starts with #, not //")
    } else {
        None
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Encoding(text) | Self::Token(text) | Self::Grammar(text) => f.write_str(text),
            Self::MissingColon { .. } => f.write_str("could not find expected ':'"),
            Self::UnknownAnchor(_) => f.write_str("unknown anchor referenced (quote a string that starts with *)"),
            Self::RecursiveAnchor(_) => f.write_str("an anchor's value contains itself"),
            Self::WrongTag { found, wanted, .. } => write!(f, "cannot decode a !!{found} as a !!{wanted}"),
            Self::BadBinary => f.write_str("!!binary value contains invalid base64 data"),
            Self::BadMerge => f.write_str("map merge requires map or sequence of maps as the value"),
            Self::BadKey => f.write_str("invalid map key: a key must be a string, a number or a boolean"),
            Self::NotFinite(value) => write!(f, "unsupported value: {value}"),
            Self::OutOfMemory => f.write_str("the document is too large for the memory that it may use"),
            Self::TooDeep => write!(f, "nested more than {MAX_DEPTH} levels deep"),
            Self::TooLarge => write!(f, "the document is too large: over {} MiB once loaded", MAX_WEIGHT >> 20),
        }
    }
}
