//! From the text of a template to trees, with functions and variables already resolved.

mod expression;
mod lexer;
mod literal;
mod parser;
mod scope;
mod tree;

pub(crate) use parser::{Forest, parse};
pub(crate) use tree::*;

/// The error gets its line when it reaches [`parse`].
type Parsed<T> = Result<T, crate::Error>;

fn syntax_error(message: impl Into<String>) -> crate::Error {
    crate::Error::of_kind(crate::ErrorKind::Parse, message.into())
}

/// One allocation of the right size. `SmallVec::into_boxed_slice` makes a larger one first, and then shrinks it.
fn boxed<A: smallvec::Array>(items: smallvec::SmallVec<A>) -> Box<[A::Item]> {
    let mut exact = Vec::with_capacity(items.len());
    exact.extend(items);
    exact.into_boxed_slice()
}
