//! From the text of a template to trees, with functions and variables already resolved.

mod arena;
mod expression;
mod lexer;
mod literal;
mod parser;
mod scope;
mod tree;

pub(crate) use arena::{Arena, Id, Ids};
pub(crate) use parser::{Forest, parse};
pub(crate) use tree::*;

/// The error gets its line when it reaches [`parse`].
type Parsed<T> = Result<T, crate::Error>;

fn syntax_error(message: impl Into<String>) -> crate::Error {
    crate::Error::of_kind(crate::ErrorKind::Parse, message.into())
}
