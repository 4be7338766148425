//! Why a template could not be parsed or rendered, and where.

use std::fmt;

/// Messages quote values and source text, and a hostile template chooses how long those are.
const MAX_MESSAGE_LEN: usize = 64 << 10;
const MAX_QUOTE_LEN: usize = 1 << 10;

/// Endless recursion would leave thousands of layers. This many are kept, half from each end.
const MAX_LAYERS: usize = 64;

/// A failure, with the chain of templates that led to it. `Display` gives Go's wording.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    /// Innermost first.
    layers: Vec<Layer>,
}

#[derive(Clone, Debug)]
enum Layer {
    /// Where parsing or evaluation failed.
    At(Frame),
    /// A `{{template}}` action on the way, which Go's message leaves out.
    Through(Frame),
    Context(String),
}

/// The sorts of failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The text is not a template.
    Parse,
    /// An action or a function failed.
    Execution,
    /// The template asked to fail, with a message for its user.
    Raised,
    /// The render went beyond a limit. A function that hides errors from templates must still pass this one on.
    Limit,
}

/// A place in a template.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// The name under which the text was parsed.
    pub file: String,
    /// The template that was running: the file itself, or one that it defines.
    pub template: String,
    /// The line, from 1.
    pub line: usize,
    /// The bytes before the place on its line, as Go counts columns. Parse errors have none.
    pub column: Option<usize>,
    /// The text of the line, cut short if it is very long.
    pub source_line: String,
    /// The expression that was being evaluated, as Go prints it. Empty for a parse error.
    pub expression: String,
}

impl Frame {
    pub(crate) fn locate(file: &str, source: &[u8], offset: usize) -> Frame {
        let before = &source[..offset.min(source.len())];
        let start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
        let line = &source[start..source.len().min(start + 2 * MAX_QUOTE_LEN)];
        let line = &line[..memchr::memchr(b'\n', line).unwrap_or(line.len())];
        Frame {
            file: file.to_owned(),
            template: file.to_owned(),
            line: 1 + memchr::memchr_iter(b'\n', before).count(),
            column: Some(before.len() - start),
            source_line: shorten(String::from_utf8_lossy(line).trim_end().to_owned(), MAX_QUOTE_LEN),
            expression: String::new(),
        }
    }

    pub(crate) fn running(self, template: String, expression: String) -> Frame {
        Frame { template: shorten(template, MAX_QUOTE_LEN), expression: shorten(expression, MAX_QUOTE_LEN), ..self }
    }
}

impl Error {
    /// The failure of a function.
    #[cold]
    pub fn new(message: impl fmt::Display) -> Error {
        Error::of_kind(ErrorKind::Execution, message.to_string())
    }

    /// A failure that the template asked for.
    #[cold]
    pub fn raised(message: impl fmt::Display) -> Error {
        Error::of_kind(ErrorKind::Raised, message.to_string())
    }

    /// The breach of a limit.
    #[cold]
    pub fn limit(message: impl fmt::Display) -> Error {
        Error::of_kind(ErrorKind::Limit, message.to_string())
    }

    pub(crate) fn of_kind(kind: ErrorKind, message: String) -> Error {
        Error(Box::new(Details { kind, message: shorten(message, MAX_MESSAGE_LEN), layers: Vec::new() }))
    }

    /// Puts `context` and a colon before the text.
    pub fn wrap(self, context: impl fmt::Display) -> Error {
        self.layered(Layer::Context(shorten(context.to_string(), MAX_QUOTE_LEN)))
    }

    pub(crate) fn at(self, frame: Frame) -> Error {
        self.layered(Layer::At(frame))
    }

    pub(crate) fn through(self, frame: Frame) -> Error {
        self.layered(Layer::Through(frame))
    }

    fn layered(mut self, layer: Layer) -> Error {
        if self.0.layers.len() == MAX_LAYERS {
            self.0.layers.remove(MAX_LAYERS / 2);
        }
        self.0.layers.push(layer);
        self
    }

    /// The sort of the innermost cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The innermost cause, with no place or context.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The places that led to the failure, outermost first. The middle of a very long chain is left out.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = &Frame> {
        self.0.layers.iter().rev().filter_map(|layer| match layer {
            Layer::At(frame) | Layer::Through(frame) => Some(frame),
            Layer::Context(_) => None,
        })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for layer in self.0.layers.iter().rev() {
            match layer {
                Layer::At(Frame { file, line, column: None, .. }) => write!(f, "template: {file}:{line}: ")?,
                Layer::At(Frame { file, template, line, column: Some(column), expression, .. }) => {
                    let template = crate::strconv::quote(template.as_bytes());
                    write!(f, "template: {file}:{line}:{column}: executing {template} at <{expression}>: ")?;
                }
                Layer::Through(_) => {}
                Layer::Context(context) => write!(f, "{context}: ")?,
            }
        }
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

fn shorten(mut text: String, max_len: usize) -> String {
    if text.len() > max_len {
        text.truncate(text.floor_char_boundary(max_len));
        text.push_str("...");
        text.shrink_to_fit();
    }
    text
}
