//! Go's `text/template` and `fmt`, and their value model.
//!
//! A [`File`] is parsed once and is then immutable. Files are gathered into [`Templates`], which any number of
//! [`Evaluator`]s can run at once. A template may be hostile: each evaluator has a [`Budget`] of steps and memory,
//! and reaches the world only through its [`Host`].
//!
//! ```
//! use go_template::{Evaluator, File, Functions, Host, Limits, Map, Templates};
//! use std::time::SystemTime;
//!
//! struct Frozen;
//!
//! impl Host for Frozen {
//!     fn now(&self) -> SystemTime {
//!         SystemTime::UNIX_EPOCH
//!     }
//!
//!     fn fill_random(&self, bytes: &mut [u8]) {
//!         bytes.fill(4);
//!     }
//! }
//!
//! let functions = Functions::new();
//! let mut templates = Templates::new(&functions);
//! templates.add(&File::parse("greeting", r#"Hello, {{ .name | printf "%q" }}"#, &functions)?);
//!
//! let data = Map::new();
//! data.insert("name", "Go");
//! let text = Evaluator::new(&templates, &Frozen, Limits::default()).execute("greeting", data.into())?;
//! assert_eq!(text, r#"Hello, "Go""#);
//! # Ok::<(), go_template::Error>(())
//! ```

mod budget;
mod builtins;
mod error;
mod eval;
pub mod fmt;
mod function;
mod reservation;
pub mod strconv;
mod syntax;
mod templates;
pub mod utf8;
mod value;

pub use budget::{Budget, Limits, MAX_VALUE_DEPTH, STACK_SIZE};
pub use error::{Error, ErrorKind, Frame};
pub use eval::{Evaluator, Host, RandomCall};
pub use function::{Args, Function, Functions, Param};
pub use templates::{File, Templates};
pub use value::{Element, Entries, Json, List, Map, Object, Str, Type, Value};
