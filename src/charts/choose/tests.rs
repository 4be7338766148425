//! A chart is written as its version, and a letter for its content: `1.0.0:a`.

use std::time::Duration;

use super::*;
use crate::repository::{Address, Entry};

struct Case {
    version: &'static str,
    allowed: &'static str,
    update: Update,
    repository: &'static str,
    /// `None` if the repository has not been listed.
    listed: Option<&'static str>,
    first_loaded: &'static str,
    pin: &'static str,
    current: &'static str,
    failed: &'static str,
    is_in_progress: bool,
    is_deleted: bool,
}

const USUAL: Case = Case {
    version: "^1",
    allowed: "<3",
    update: Update::Automatic,
    repository: "oci://example.com",
    listed: Some("1.0.0:a 1.1.0:b 2.0.0:c 3.0.0:d"),
    first_loaded: "",
    pin: "",
    current: "1.0.0:a",
    failed: "",
    is_in_progress: false,
    is_deleted: false,
};

fn candidate(text: &str) -> Option<Candidate> {
    let (version, content) = text.split_once(':').map_or((text, None), |(version, content)| (version, Some(content)));
    (!text.is_empty())
        .then(|| Candidate { version: version.into(), digest: content.map(|it| Sha256::of(it.as_bytes())) })
}

fn wanted(text: &str) -> Option<Wanted> {
    let Candidate { version, digest } = candidate(text)?;
    Some(Wanted::parse(&digest.map_or(version.clone(), |digest| format!("{version}@{digest}"))).unwrap())
}

impl Case {
    fn choose(&self) -> Result<Choice, Refusal> {
        let chart = RepositoryChart {
            name: "shop".into(),
            address: Address::parse(self.repository).unwrap(),
            version: wanted(self.version).unwrap(),
            allowed: wanted(self.allowed).unwrap(),
            update: self.update,
            interval: Duration::MAX,
            pull_secret: None,
        };
        let entry = |text| candidate(text).and_then(|it| Entry::new(&it.version, it.digest, ""));
        let listing = self.listed.map(|listed| Listing::new(listed.split(' ').filter_map(entry).collect()));
        let first_loaded =
            candidate(self.first_loaded).into_iter().map(|it| (it.version, it.digest.unwrap())).collect();
        let installed = Installed {
            current: candidate(self.current),
            failed: candidate(self.failed),
            is_in_progress: self.is_in_progress,
        };
        let release = Situation { pin: None, installed: &installed, is_deleted: self.is_deleted };
        let offered = Offered { listing: listing.as_ref(), first_loaded: &first_loaded };
        choose(&chart, offered, Situation { pin: wanted(self.pin).as_ref(), ..release })
    }
}

#[test]
fn a_release_gets_the_version_that_its_watch_and_its_pin_ask_for() {
    let manual = Case { update: Update::Manual, ..USUAL };
    let down = Case { listed: None, ..USUAL };
    let rewritten = Case { listed: Some("1.0.0:x"), ..USUAL };
    let cases = [
        ("an install takes the newest", Case { current: "", ..USUAL }, "1.1.0:b"),
        ("a release follows", USUAL, "1.1.0:b"),
        ("a shorter list moves nothing down", Case { current: "1.2.0:e", ..USUAL }, "1.2.0:e"),
        ("nor does an empty one", Case { listed: Some(""), ..USUAL }, "1.0.0:a"),
        ("a change of `version` may go down", Case { current: "2.0.0:c", ..USUAL }, "1.1.0:b"),
        ("a pin may go down", Case { current: "1.1.0:b", pin: "1.0.0", ..USUAL }, "1.0.0:a"),
        ("a pin may go beyond `version`", Case { pin: "2.0.0", ..USUAL }, "2.0.0:c"),
        ("a pin that is not listed is still tried", Case { pin: "1.5.0", ..USUAL }, "1.5.0"),
        ("another build is another version", Case { listed: Some("1.0.0+2:x"), pin: "1.0.0+2", ..USUAL }, "1.0.0+2:x"),
        ("manual stays", Case { ..manual }, "1.0.0:a"),
        ("manual installs the newest", Case { current: "", ..manual }, "1.1.0:b"),
        ("manual moves once it must", Case { version: "~1.1", ..manual }, "1.1.0:b"),
        ("an adopted release stays too", Case { current: "1.0.0", ..manual }, "1.0.0:a"),
        ("a deleted release stays", Case { is_deleted: true, ..USUAL }, "1.0.0:a"),
        ("an outage moves nothing", Case { ..down }, "1.0.0:a"),
        ("an outage keeps a failure", Case { failed: "1.1.0:b", ..down }, "1.1.0:b"),
        ("unless that was for a pin", Case { failed: "2.0.0:c", ..down }, "1.0.0:a"),
        ("so does a shorter list", Case { failed: "1.2.0:e", ..USUAL }, "1.2.0:e"),
        ("a newer version ends it", Case { failed: "1.0.5:e", ..USUAL }, "1.1.0:b"),
        ("so does a change of `version`", Case { failed: "1.2.0:e", version: "<1.2", ..USUAL }, "1.1.0:b"),
        (
            "a failed move down is given up with its pin",
            Case { current: "1.1.0:b", failed: "1.0.0:a", ..USUAL },
            "1.1.0:b",
        ),
        ("a failed install follows, even with manual", Case { current: "", failed: "1.0.0:a", ..manual }, "1.1.0:b"),
        ("an operation is finished first", Case { is_in_progress: true, ..USUAL }, "1.0.0:a"),
        ("also in a folder", Case { is_in_progress: true, repository: "charts", ..rewritten }, "1.0.0:a"),
        ("but a pin does not wait for it", Case { is_in_progress: true, pin: "1.1.0", ..USUAL }, "1.1.0:b"),
        ("a rewritten version is not followed", Case { ..rewritten }, "1.0.0:a"),
        ("not by an install either", Case { current: "", first_loaded: "1.0.0:a", ..rewritten }, "1.0.0:a"),
        ("unless its digest is named", Case { version: "1.0.0:x", ..rewritten }, "1.0.0:x"),
        ("a pin gets the digest that the watch names", Case { version: "1.0.0:x", pin: "1.0.0", ..USUAL }, "1.0.0:x"),
        ("an edit in a folder is followed", Case { repository: "charts", ..rewritten }, "1.0.0:x"),
    ];
    for (name, case, expected) in cases {
        assert_eq!(case.choose().ok().map(|choice| choice.wanted), candidate(expected), "{name}");
    }
}

#[test]
fn a_pin_must_be_allowed_and_an_install_needs_a_version() {
    for case in [Case { pin: "3.0.0", ..USUAL }, Case { version: "1.0.0:a", pin: "1.0.0:x", ..USUAL }] {
        assert!(matches!(case.choose(), Err(Refusal::Pin(_))), "{}", case.pin);
    }
    for case in [Case { current: "", listed: None, ..USUAL }, Case { version: "^4", ..USUAL }] {
        assert_eq!(case.choose(), Err(Refusal::NoVersion));
    }
}

#[test]
fn only_a_move_that_nobody_asked_for_can_wait_on_the_old_chart() {
    let cases = [
        (USUAL, "1.0.0:a"),
        (Case { failed: "1.0.5:e", ..USUAL }, "1.0.5:e"),
        (Case { repository: "charts", listed: Some("1.0.0:x"), pin: "1.0.0", ..USUAL }, "1.0.0:a"),
        (Case { pin: "1.1.0", ..USUAL }, ""),
        (Case { version: "~1.1", ..USUAL }, ""),
        (Case { version: "1.0.0:x", ..USUAL }, ""),
        (Case { current: "1.1.0:b", ..USUAL }, ""),
    ];
    for (row, (case, expected)) in cases.into_iter().enumerate() {
        assert_eq!(case.choose().unwrap().fallback, candidate(expected).and_then(|it| it.id()), "row {row}");
    }
}

#[test]
fn the_status_gets_the_latest_version_and_what_the_list_lacks() {
    let cases = [
        (Case { pin: "2.0.0", ..USUAL }, Some("1.1.0"), None),
        (Case { update: Update::Manual, ..USUAL }, Some("1.1.0"), None),
        (Case { current: "1.2.0:e", ..USUAL }, Some("1.2.0"), Some(Mismatch::Withdrawn)),
        (Case { listed: None, ..USUAL }, None, None),
        (Case { listed: Some("1.0.0:x"), ..USUAL }, Some("1.0.0"), Some(Mismatch::RewrittenTo(Sha256::of(b"x")))),
        (Case { listed: Some("1.0.0:x"), repository: "charts", ..USUAL }, Some("1.0.0"), None),
    ];
    for (row, (case, latest, mismatch)) in cases.into_iter().enumerate() {
        let choice = case.choose().unwrap();
        assert_eq!((choice.latest.as_deref(), choice.mismatch), (latest, mismatch), "row {row}");
    }
}
