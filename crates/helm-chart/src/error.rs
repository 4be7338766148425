//! Why a chart cannot be loaded or rendered: in one paragraph for a status, and with source lines for a terminal.

use std::fmt::{self, Write};
use std::sync::Arc;

use go_template::{ErrorKind, Frame};

use crate::yaml;

/// The file name that errors give for the text of a `tpl` call.
pub(crate) const TPL_NAME: &str = "gotpl";

/// A status has room for this many links of an include chain or violations of a schema, and for this much of a cause.
const MAX_LINKS: usize = 6;
const MAX_VIOLATIONS: usize = 20;
const MAX_CAUSE_LEN: usize = 2000;

/// The lines that a report shows before and after a fault in YAML, and the characters that it shows of a line.
const LINES_BEFORE: usize = 4;
const LINES_AFTER: usize = 2;
const MAX_LINE_LEN: usize = 200;

/// A failure to load or render a chart.
///
/// `Display` gives one paragraph that quotes no rendered text, so it is fit for a status or a log.
#[derive(Debug, Clone)]
pub struct Error(Arc<Cause>);

#[derive(Debug)]
enum Cause {
    Invalid(String),
    File {
        path: String,
        problem: String,
        excerpt: Option<Excerpt>,
    },
    Template(go_template::Error),
    /// A template's output is not a manifest. Lines count in that output.
    Output {
        path: String,
        problem: String,
        excerpt: Excerpt,
    },
    Schema(Vec<Violation>),
    OutOfMemory,
}

/// A value that a chart's `values.schema.json` forbids.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Violation {
    pub(crate) chart: String,
    pub(crate) pointer: String,
    pub(crate) problem: String,
}

/// The lines around a fault.
#[derive(Debug)]
struct Excerpt {
    line: usize,
    lines: Vec<(usize, String)>,
}

impl Excerpt {
    fn new(text: &[u8], line: usize) -> Self {
        let lines = (1..).zip(text.split(|&byte| byte == b'\n')).take(line + LINES_AFTER);
        let lines = lines.skip(line.saturating_sub(LINES_BEFORE + 1)).map(|(number, text)| {
            let text = String::from_utf8_lossy(&text[..text.len().min(4 * MAX_LINE_LEN)]);
            (number, text.trim_end().chars().take(MAX_LINE_LEN).map(visible).collect())
        });
        Self { line, lines: lines.collect() }
    }
}

impl Error {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Cause::Invalid(message.into()).into()
    }

    pub(crate) fn file(path: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Cause::File { path: path.to_string(), problem: problem.to_string(), excerpt: None }.into()
    }

    pub(crate) fn at_line(path: impl fmt::Display, text: &[u8], line: usize, problem: impl fmt::Display) -> Self {
        Cause::File { path: path.to_string(), problem: problem.to_string(), excerpt: Some(Excerpt::new(text, line)) }
            .into()
    }

    pub(crate) fn yaml(path: impl fmt::Display, text: &[u8], error: &yaml::Error) -> Self {
        Self::at_line(path, text, error.line(), error.problem())
    }

    pub(crate) fn template(error: go_template::Error) -> Self {
        Cause::Template(error).into()
    }

    pub(crate) fn output(path: &str, text: &[u8], line: usize, problem: impl fmt::Display) -> Self {
        Cause::Output { path: path.to_owned(), problem: problem.to_string(), excerpt: Excerpt::new(text, line) }.into()
    }

    pub(crate) fn schema(violations: Vec<Violation>) -> Self {
        Cause::Schema(violations).into()
    }

    pub(crate) fn out_of_memory() -> Self {
        Cause::OutOfMemory.into()
    }

    /// Whether a chart was refused for the caller's limit on its size, and may be read with a higher one.
    pub fn is_out_of_memory(&self) -> bool {
        matches!(*self.0, Cause::OutOfMemory)
    }

    /// Whether the templates ran, and one of them printed something that is not a manifest.
    pub fn is_invalid_output(&self) -> bool {
        matches!(*self.0, Cause::Output { .. })
    }

    /// The whole story on several lines, for the user's own terminal: it may show rendered Secrets.
    pub fn report(&self) -> String {
        let mut report = String::new();
        // Writing to a string cannot fail.
        let _ = self.write_report(&mut report);
        report
    }

    fn write_report(&self, out: &mut String) -> fmt::Result {
        match &*self.0 {
            Cause::Invalid(_) | Cause::OutOfMemory | Cause::File { excerpt: None, .. } => write!(out, "{self}"),
            Cause::File { excerpt: Some(excerpt), .. } | Cause::Output { excerpt, .. } => {
                writeln!(out, "{self}")?;
                excerpt.lines.iter().try_for_each(|(number, text)| {
                    write!(out, "\n{} {number:>4} | {text}", if *number == excerpt.line { '>' } else { ' ' })
                })
            }
            Cause::Template(error) => {
                write_headline(out, error)?;
                out.push_str(error.message());
                for (index, frame) in error.frames().rev().enumerate() {
                    write!(out, "\n\n{} {}", if index == 0 { "at" } else { "called from" }, Place(frame))?;
                    if frame.template != frame.file {
                        write!(out, ", in {:?}", frame.template)?;
                    }
                    write!(
                        out,
                        "\n{:>6} | {}",
                        frame.line,
                        frame.source_line.chars().map(visible).collect::<String>()
                    )?;
                    if let Some(before) = frame.column.and_then(|column| frame.source_line.get(..column)) {
                        write!(out, "\n       | {}^", " ".repeat(before.chars().count()))?;
                    }
                }
                Ok(())
            }
            Cause::Schema(violations) => {
                out.push_str(SCHEMA_HEADLINE);
                for chart in violations.chunk_by(|a, b| a.chart == b.chart) {
                    write!(out, "\n{}:", chart[0].chart)?;
                    chart.iter().try_for_each(|it| write!(out, "\n- at '{}': {}", it.pointer, it.problem))?;
                }
                Ok(())
            }
        }
    }
}

const SCHEMA_HEADLINE: &str = "values don't meet the specifications of the schema(s) in the following chart(s):";

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        Self(Arc::new(cause))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &*self.0 {
            Cause::Invalid(message) => f.write_str(message),
            Cause::OutOfMemory => f.write_str("the chart's files are larger than the memory for them"),
            Cause::File { path, problem, excerpt: None } => write!(f, "{path}: {problem}"),
            Cause::File { path, problem, excerpt: Some(excerpt) } => write!(f, "{path}:{}: {problem}", excerpt.line),
            Cause::Output { path, problem, excerpt } => {
                write!(f, "YAML parse error on {path}: line {} of its output: {problem}", excerpt.line)
            }
            Cause::Template(error) => {
                write_headline(f, error)?;
                f.write_str(&one_line(error.message()))?;
                let callers: Vec<_> = error.frames().rev().skip(1).collect();
                for (index, frame) in callers.iter().enumerate() {
                    match index {
                        0 => write!(f, " (called from {}", Place(frame))?,
                        _ if index < MAX_LINKS - 1 || index == callers.len() - 1 => {
                            write!(f, ", from {}", Place(frame))?
                        }
                        _ if index == MAX_LINKS - 1 => f.write_str(", ...")?,
                        _ => {}
                    }
                }
                f.write_str(if callers.is_empty() { "" } else { ")" })
            }
            Cause::Schema(violations) => {
                f.write_str(SCHEMA_HEADLINE)?;
                for (index, Violation { chart, pointer, problem }) in violations.iter().take(MAX_VIOLATIONS).enumerate()
                {
                    write!(
                        f,
                        "{} {chart}: at '{}': {}",
                        if index == 0 { "" } else { ";" },
                        one_line(pointer),
                        one_line(problem)
                    )?;
                }
                match violations.len().saturating_sub(MAX_VIOLATIONS) {
                    0 => Ok(()),
                    more => write!(f, "; and {more} more"),
                }
            }
        }
    }
}

impl std::error::Error for Error {}

/// Says where the innermost failure is, up to the colon before its cause.
fn write_headline(out: &mut impl Write, error: &go_template::Error) -> fmt::Result {
    let Some(frame) = error.frames().next_back() else { return Ok(()) };
    match error.kind() {
        ErrorKind::Parse => write!(out, "parse error at ({}): ", Place(frame)),
        // The text that `tpl` runs is a value, which may be a secret.
        ErrorKind::Execution if frame.file != TPL_NAME && !frame.expression.is_empty() => {
            write!(out, "execution error at ({}), in <{}>: ", Place(frame), one_line(&frame.expression))
        }
        _ => write!(out, "execution error at ({}): ", Place(frame)),
    }
}

struct Place<'a>(&'a Frame);

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let file = if self.0.file == TPL_NAME { "the text given to tpl" } else { &self.0.file };
        write!(f, "{file}:{}", self.0.line)?;
        self.0.column.map_or(Ok(()), |column| write!(f, ":{column}"))
    }
}

fn one_line(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(MAX_CAUSE_LEN)];
    let words: Vec<_> = kept.split_whitespace().chain((kept.len() < text.len()).then_some("...")).collect();
    words.join(" ")
}

/// Keeps control characters from the terminal, and columns in line.
fn visible(character: char) -> char {
    match character {
        '\t' => '→',
        _ if character.is_control() => char::REPLACEMENT_CHARACTER,
        _ => character,
    }
}
