//! The functions of [Sprig](https://masterminds.github.io/sprig/) 3.3, for [`go_template`].
//!
//! Results match Sprig's byte for byte, oddities included, and so do most error messages. Where Sprig panics, the
//! function fails as it does in a Go template, so most `must` forms are the plain function under a second name.
//! Where Sprig's result depends on the order of a Go map, keys are in sorted order.
//!
//! ```
//! use go_template::{Evaluator, File, Functions, Limits, Templates, Value};
//!
//! let mut functions = Functions::new();
//! functions.extend(sprig::functions());
//! let mut templates = Templates::new(&functions);
//! templates.add(&File::parse("ports", r#"{{ list 80 443 | toJson | b64enc }}"#, &functions)?);
//!
//! let text = Evaluator::new(&templates, &sprig::SystemHost, Limits::default()).execute("ports", Value::Nil)?;
//! assert_eq!(text, "WzgwLDQ0M10=");
//! # Ok::<(), go_template::Error>(())
//! ```

mod convert;
mod crypto;
mod decimal;
mod dict;
mod encoding;
mod environment;
pub mod json;
mod list;
mod logic;
mod math;
mod merge;
mod path;
mod random;
mod reflect;
mod regex;
mod replay;
pub mod semver;
mod text;
mod time;
mod url;

use std::time::SystemTime;

use go_template::{Error, Function, Host, Value};

pub use regex::regex_in_rust_syntax;
pub use time::{DurationError, parse_duration, time_value};

/// What a template function returns.
type Outcome = Result<Value, Error>;

/// Every function but those of [`environment_functions`]. `getHostByName` asks no resolver, and returns nothing.
pub fn functions() -> impl Iterator<Item = &'static Function> {
    let modules = [
        crypto::FUNCTIONS,
        decimal::FUNCTIONS,
        dict::FUNCTIONS,
        encoding::FUNCTIONS,
        json::FUNCTIONS,
        list::FUNCTIONS,
        logic::FUNCTIONS,
        math::FUNCTIONS,
        merge::FUNCTIONS,
        path::FUNCTIONS,
        random::FUNCTIONS,
        reflect::FUNCTIONS,
        regex::FUNCTIONS,
        semver::FUNCTIONS,
        text::FUNCTIONS,
        time::FUNCTIONS,
        url::FUNCTIONS,
    ];
    modules.into_iter().flatten()
}

/// `env` and `expandenv`, which read the environment of this process. They are for trusted templates only.
pub fn environment_functions() -> impl Iterator<Item = &'static Function> {
    environment::FUNCTIONS.iter()
}

/// The clock and the randomness of the operating system.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemHost;

impl Host for SystemHost {
    fn now(&self) -> SystemTime {
        SystemTime::now()
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        getrandom::fill(bytes).expect("the operating system has a source of randomness");
    }
}
