//! A caller decides whether to render again by whether the clock or randomness was used, so it must see every use.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use go_template::{ErrorKind, Host};

use crate::{render, render_with};

#[derive(Default)]
struct Watcher {
    used_clock: Cell<bool>,
    used_randomness: Cell<bool>,
}

impl Host for Watcher {
    fn now(&self) -> SystemTime {
        self.used_clock.set(true);
        SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000)
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        self.used_randomness.set(true);
        bytes.fill(0xff);
    }
}

/// Whether the expression used the clock, and whether it used randomness.
fn uses(expression: &str) -> (bool, bool) {
    let watcher = Watcher::default();
    render_with(&watcher, &format!("{{{{ {expression} }}}}")).unwrap();
    (watcher.used_clock.get(), watcher.used_randomness.get())
}

#[test]
fn host_sees_each_use_of_randomness() {
    let expressions = r#"randAlphaNum 1; randAlpha 1; randNumeric 1; randAscii 1; randBytes 1; randInt 0 9; shuffle "ab";
        uuidv4; bcrypt "a"; htpasswd "a" "b"; encryptAES "a" "b"; genPrivateKey "ecdsa"; genPrivateKey "ed25519""#;
    for expression in expressions.split(';') {
        assert_eq!(uses(expression), (false, true), "{expression}");
    }
    assert_eq!(uses(r#"genCA "a" 1"#), (true, true));
}

#[test]
fn host_sees_each_use_of_the_clock() {
    for expression in r#"now; ago 1; date "2006" 1.5; htmlDate nil; durationRound (toDate "2006" "2000")"#.split(';') {
        assert_eq!(uses(expression), (true, false), "{expression}");
    }
}

#[test]
fn pure_calls_leave_the_host_alone() {
    for expression in
        r#"date "2006" 1; toDate "2006" "2000"; durationRound "1h"; sha256sum "a"; randAlpha 0"#.split(';')
    {
        assert_eq!(uses(expression), (false, false), "{expression}");
    }
}

#[test]
fn results_come_from_the_host() {
    let text = render_with(&Watcher::default(), "{{ now.UTC }}|{{ ago 1699999900 }}|{{ randInt 5 9 }}|{{ uuidv4 }}");
    assert_eq!(text.unwrap(), "2023-11-14 22:13:20 +0000 UTC|1m40s|8|ffffffff-ffff-4fff-bfff-ffffffffffff");
}

#[test]
fn random_text_covers_its_alphabet() {
    let count = |name: &str| render(&format!(r#"{{{{ {name} 20000 | splitList "" | uniq | len }}}}"#)).unwrap();
    assert_eq!(["randNumeric", "randAlpha", "randAlphaNum", "randAscii"].map(count), ["10", "52", "62", "95"]);
}

#[test]
fn fail_is_told_apart_from_a_fault() {
    let error = render(r#"{{ fail "set a name" }}"#).unwrap_err();
    assert_eq!((error.kind(), error.message()), (ErrorKind::Raised, "set a name"));
}
