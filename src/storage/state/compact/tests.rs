use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::*;
use crate::cluster::ObjectRef;
use crate::cluster::summary::{Completion, Fingerprint, Metadata};
use crate::digest::Digest;
use crate::storage::{Expected, Failure, FailureCause, HookEvent, HookRun, HookState, Progress};
use crate::testing::{failure, object_ref};

/// A number that does not compress.
fn noise(seed: impl ToString) -> u64 {
    Digest::of([seed.to_string()]).short()
}

fn config_maps(count: usize, namespace: impl Fn(usize) -> String) -> Vec<ObjectRef> {
    (0..count).map(|n| object_ref("v1", "ConfigMap", &namespace(n), &format!("c{n}"))).collect()
}

/// The state before anything is applied.
fn at_the_start(objects: &[ObjectRef]) -> RevisionState {
    let mut state = RevisionState { progress: Some(Box::default()), ..RevisionState::default() };
    for object in objects {
        state.baseline.set(object, Expected::Unknown);
    }
    state
}

/// The state after every hook has run, and the operation and its rollback have failed.
fn at_its_largest(objects: &[ObjectRef], hooks: usize) -> RevisionState {
    let message = |seed: usize| {
        let letter = |n| char::from(b' ' + (noise(seed * MAX_FAILURE_MESSAGE + n) % 95) as u8);
        (0..MAX_FAILURE_MESSAGE).map(letter).collect::<String>()
    };
    let mut state = RevisionState::default();
    let mut progress = Progress::default();
    let mut failure = Failure { message: message(0) + &message(1), ..failure(FailureCause::Hook, 1) };
    for object in objects {
        let bits = noise(&object.name);
        state.baseline.set(object, Expected::Present(Fingerprint(bits)));
        state.baseline.set_pruned(object.id, bits & 1 == 0);
        state
            .baseline
            .set_completion(object.id, if bits & 2 == 0 { Completion::Succeeded } else { Completion::Unknown });
        progress.preexisting.extend((bits & 4 == 0).then_some(object.id));
        failure.preexisting.extend((bits & 8 == 0).then_some(object.id));
    }
    let mut now = Timestamp::UNIX_EPOCH;
    let mut later = || {
        now += SignedDuration::from_nanos((noise(now) % 300_000_000_000) as i64);
        now
    };
    for index in 0..hooks {
        let started = later();
        let state = if index == 0 { HookState::Failed(later(), message(2)) } else { HookState::Succeeded(later()) };
        progress.hooks.push(HookRun { event: HookEvent::PostUpgrade, index, started, state, is_renamed: false });
    }
    RevisionState { progress: Some(Box::new(progress)), failure: Some(Box::new(failure)), ..state }
}

fn reopen(state: &RevisionState) -> Option<RevisionState> {
    RevisionState::read(&Metadata { annotations: state.annotations().into(), ..Metadata::default() })
}

#[test]
fn a_state_that_passes_the_check_fits_and_opens_whole_however_its_operation_ends() {
    let shop = |_| "shop".to_owned();
    let cases = [
        ("a small release", config_maps(3, shop), 2, 1),
        ("nearly the most that format 1 holds", config_maps(2500, shop), 0, 1),
        ("many objects", config_maps(10_000, shop), 500, 2),
        ("many namespaces", config_maps(10_000, |n| format!("team-{}", n / 2)), 0, 2),
        ("many hooks", config_maps(100, shop), 6000, 2),
    ];
    for (name, objects, hooks, format) in cases {
        assert!(check_state_fits(at_the_start(&objects), hooks).is_ok(), "{name}");
        let state = at_its_largest(&objects, hooks);
        let [_, (_, annotation)] = state.annotations();
        assert!(annotation.len() <= MAX_ANNOTATION, "{name}: {} bytes", annotation.len());
        assert_eq!(serde_json::from_str::<Value>(&annotation).unwrap()["format"], format, "{name}");
        assert!(reopen(&state) == Some(state), "{name}");
    }
}

#[test]
fn a_state_that_might_not_fit_is_refused() {
    let shop = |_| "shop".to_owned();
    let cases = [
        ("too many objects", config_maps(12_000, shop), 0),
        ("too many hooks", config_maps(1, shop), 7000),
        ("too many of both", config_maps(10_000, shop), 1000),
        ("too many namespaces", config_maps(10_000, |n| format!("{:x}", noise(n))), 0),
        ("names that compress, but could not be read back", config_maps(5000, |n| format!("{n:0250}")), 0),
    ];
    for (name, objects, hooks) in cases {
        assert!(check_state_fits(at_the_start(&objects), hooks).is_err(), "{name}");
    }
}

#[test]
fn every_field_of_format_1_survives_format_2() {
    let state: RevisionState = serde_json::from_str(include_str!("../../state-format-1.json")).unwrap();
    assert_eq!(decode(&encode(state.clone())), Some(state));
}

/// One group of one object, and a second id that is only in a set.
fn stored(change: Value) -> String {
    let mut rest = json!({
        "state": {"progress": {}}, "kinds": ["v1 ConfigMap"], "namespaces": ["shop"], "sizes": [1], "sets": "34",
    });
    json::overlay(rest.as_object_mut().unwrap(), change.as_object().unwrap());
    let rest = compress::to_text(&json::bytes(&rest));
    json!({"format": 2, "ids": "AAAAAAAAAAcAAAAAAAAACA==", "fingerprints": "AAAAAAAAAAk=", "rest": rest}).to_string()
}

#[test]
fn format_2_keeps_its_stored_form() {
    let baseline = json!({"kinds": [["v1 ConfigMap shop", [[7, 9]]]], "pruned": [7], "unfinished": [7]});
    let expected = RevisionState::deserialize(json!({"baseline": baseline, "progress": {"found": [8]}})).unwrap();
    assert_eq!(decode(&stored(json!({}))), Some(expected));
}

#[test]
fn a_forged_annotation_does_not_open() {
    let changes = [
        json!({"sizes": [2]}),
        json!({"sizes": [0]}),
        json!({"sizes": [usize::MAX]}),
        json!({"kinds": []}),
        json!({"kinds": ["v1 ConfigMap", "v1 Secret"], "namespaces": ["shop", "shop"], "sizes": [1, 0]}),
        json!({"sets": "3"}),
        json!({"sets": "3?"}),
        json!({"padding": " ".repeat(MAX_REST)}),
    ];
    for (at, change) in changes.into_iter().enumerate() {
        assert_eq!(decode(&stored(change)), None, "case {at}");
    }
}
