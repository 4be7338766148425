//! The language against the real `helm`, and what only our own API can show.

mod api;
mod generated;
mod oracle;

use std::time::SystemTime;

use go_template::{Functions, Host};
use oracle::Oracle;

/// The builtin functions need nothing from a host.
struct NoHost;

impl Host for NoHost {
    fn now(&self) -> SystemTime {
        panic!("a builtin read the clock")
    }

    fn fill_random(&self, _: &mut [u8]) {
        panic!("a builtin asked for randomness")
    }
}

fn oracle() -> Oracle<'static> {
    Oracle { functions: Functions::new(), host: &NoHost }
}

#[test]
fn syntax_agrees_with_helm() {
    oracle().check_table(include_str!("../cases/syntax.txt"));
}

#[test]
fn evaluation_agrees_with_helm() {
    oracle().check_table(include_str!("../cases/evaluation.txt"));
}

#[test]
fn printf_agrees_with_helm() {
    oracle().check_table(include_str!("../cases/printf.txt"));
}
