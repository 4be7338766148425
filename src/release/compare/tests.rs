use serde_json::json;

use super::*;
use crate::testing::{content, hook};

fn keep(stored: &Content, renders: &[Content], is_verified: bool) -> Option<Hooks> {
    Likeness::of(stored, renders, &Share::default()).unwrap().keep(is_verified)
}

#[test]
fn a_revision_is_kept_if_its_objects_differ_only_where_the_renders_do() {
    let passwords = ["{a: 1, password: x}", "{a: 1, password: z}"];
    let helm_3 = "---\n# Source: a\nkind: Job\n---\n# Source: b\nkind: MutatingWebhookConfiguration\n";
    let helm_4 = "---\n# Source: b\nkind: MutatingWebhookConfiguration\n\n---\n# Source: a\nkind: Job\n\n";
    let cases: [(_, _, &[&str], _); 17] = [
        ("the same bytes", "a: 1", &["a: 1"], true),
        ("another value", "a: 2", &["a: 1"], false),
        ("another format, and a comment", "{a: 1} # old", &["a: 1"], true),
        ("the spacing and the order of Helm 4", helm_4, &[helm_3], true),
        ("spaces at the end", "a: 1\n  \n", &["a: 1\n"], true),
        ("spaces at the end of a block scalar", "a: |\n  b \n", &["a: |\n  b\n"], false),
        ("line breaks that a block scalar keeps", "a: |+\n  b\n\n", &["a: |+\n  b\n"], false),
        ("text that is not YAML", "{a: 1", &["a: 1"], false),
        ("another password, and one render", "{a: 1, password: old}", &passwords[..1], false),
        ("another password", "{a: 1, password: old}", &passwords, true),
        ("another password and value", "{a: 2, password: old}", &passwords, false),
        ("no password", "{a: 1}", &passwords, false),
        ("a map for the password", "{a: 1, password: {b: c}}", &passwords, false),
        ("another document", "{a: 1, password: old}\n---\n{b: 1}", &passwords, false),
        ("two renders agree by chance", "zone: 0", &["zone: 1", "zone: 1"], false),
        ("and a third shows that", "zone: 0", &["zone: 1", "zone: 1", "zone: 2"], true),
        ("chance decides about a field", "{a: 1, b: old}", &["{b: x}", "{a: 1, b: x}", "{a: 1, b: z}"], true),
    ];
    for (name, stored, renders, is_kept) in cases {
        let renders: Vec<Content> = renders.iter().map(|render| content(render, &[])).collect();
        assert_eq!(keep(&content(stored, &[]), &renders, true).is_some(), is_kept, "{name}");
    }
}

#[test]
fn a_changed_hook_upgrades_our_own_revision_but_not_an_adopted_one() {
    let with_hook = |text: &str, event: &str| content("a: 1", &[hook(json!({"manifest": text, "events": [event]}))]);
    let token = |token: &str| with_hook(&format!("token: {token}"), "pre-upgrade");
    let cases = [
        ("the same hook", vec![token("old")], Hooks::Stored),
        ("a generated token", vec![token("x"), token("z")], Hooks::Stored),
        ("another text", vec![token("new")], Hooks::Rendered),
        ("another event", vec![with_hook("token: old", "post-upgrade")], Hooks::Rendered),
        ("no hook", vec![content("a: 1", &[])], Hooks::Rendered),
    ];
    for (name, renders, hooks) in cases {
        assert_eq!(keep(&token("old"), &renders, true), (hooks == Hooks::Stored).then_some(hooks), "{name}");
        assert_eq!(keep(&token("old"), &renders, false), Some(hooks), "{name}");
    }
}
