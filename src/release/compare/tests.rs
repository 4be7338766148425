use serde_json::json;

use super::Decision::Upgrade;
use super::*;
use crate::testing::{content, hook};

const SECRET: ObjectId = ObjectId(1);
const OTHERS_OBJECT: ObjectId = ObjectId(2);

/// A chart, as what it renders for a variation. A generated value is `x` in one render and `y` in the other.
struct Chart {
    render: fn(&Variation) -> Content,
    is_random: bool,
    looked_up: &'static [ObjectId],
}

fn fixed(render: fn(&Variation) -> Content) -> Chart {
    Chart { render, is_random: false, looked_up: &[] }
}

fn random(render: fn(&Variation) -> Content) -> Chart {
    Chart { is_random: true, ..fixed(render) }
}

fn generated(variation: &Variation) -> &'static str {
    if variation.clock_skew.is_zero() { "x" } else { "y" }
}

fn manifest(text: &str) -> Content {
    content(text, &[])
}

fn with_hook(text: &str, event: &str) -> Content {
    content("a: 1", &[hook(json!({"manifest": text, "events": [event]}))])
}

fn verified(content: &Content) -> Stored<'_> {
    Stored { content, is_verified: true, has_wanted_values: true, objects: &[SECRET] }
}

fn keep(render: usize, hooks: Hooks) -> Decision {
    Decision::Keep { render, hooks }
}

/// Runs each render that `compare` asks for. Returns its decision, and how many renders that took.
fn decide(stored: &Stored, chart: &Chart) -> (Decision, usize) {
    let mut rendered: Vec<(Variation, Content)> = Vec::new();
    loop {
        let renders: Vec<Render> = rendered
            .iter()
            .map(|(variation, content)| Render {
                content,
                variation,
                is_random: chart.is_random,
                looked_up: chart.looked_up,
            })
            .collect();
        match compare(stored, &renders) {
            Decision::RenderAgain(variation) => rendered.push((variation.clone(), (chart.render)(&variation))),
            decision => return (decision, rendered.len()),
        }
    }
}

#[test]
fn a_revision_is_kept_if_only_generated_values_differ() {
    let password = || random(|variation| manifest(&format!("{{a: 1, password: {}}}", generated(variation))));
    let cases = [
        ("the same bytes", "a: 1", fixed(|_| manifest("a: 1")), keep(0, Hooks::Stored), 1),
        ("another value", "a: 2", fixed(|_| manifest("a: 1")), Upgrade, 1),
        ("another format", "{a: 1}", fixed(|_| manifest("a: 1")), Upgrade, 1),
        ("a random chart that renders the same", "a: 1", random(|_| manifest("a: 1")), keep(0, Hooks::Stored), 1),
        ("another password", "{a: 1, password: old}", password(), keep(0, Hooks::Stored), 2),
        ("another password and value", "{a: 2, password: old}", password(), Upgrade, 2),
        ("no password", "{a: 1}", password(), Upgrade, 2),
        ("a map for the password", "{a: 1, password: {b: c}}", password(), Upgrade, 2),
        ("another document", "{a: 1, password: old}\n---\n{b: 1}", password(), Upgrade, 2),
    ];
    for (name, stored, chart, decision, renders) in cases {
        assert_eq!(decide(&verified(&manifest(stored)), &chart), (decision, renders), "{name}");
    }
}

#[test]
fn nothing_counts_as_generated_once_the_values_have_changed() {
    let stored = manifest("password: chosen-by-the-user");
    let stored = Stored { has_wanted_values: false, ..verified(&stored) };
    let chart = random(|variation| manifest(&format!("password: {}", generated(variation))));
    assert_eq!(decide(&stored, &chart), (Upgrade, 1));
}

#[test]
fn a_changed_hook_upgrades_our_own_revision_but_not_an_adopted_one() {
    let content = with_hook("token: old", "pre-upgrade");
    let cases = [
        ("the same hook", fixed(|_| with_hook("token: old", "pre-upgrade")), Hooks::Stored),
        (
            "a generated token",
            random(|variation| with_hook(&format!("token: {}", generated(variation)), "pre-upgrade")),
            Hooks::Stored,
        ),
        ("another text", fixed(|_| with_hook("token: new", "pre-upgrade")), Hooks::Rendered),
        ("another event", fixed(|_| with_hook("token: old", "post-upgrade")), Hooks::Rendered),
        ("no hook", fixed(|_| manifest("a: 1")), Hooks::Rendered),
    ];
    for (name, chart, hooks) in cases {
        let ours = if hooks == Hooks::Stored { keep(0, hooks) } else { Upgrade };
        assert_eq!(decide(&verified(&content), &chart).0, ours, "{name}");
        assert_eq!(decide(&Stored { is_verified: false, ..verified(&content) }, &chart).0, keep(0, hooks), "{name}");
    }
}

#[test]
fn a_secret_that_is_rendered_only_while_it_is_absent_is_kept() {
    let once = |variation: &Variation| match variation.hidden[..] {
        [SECRET] => manifest(&format!("password: {}", generated(variation))),
        _ => manifest(""),
    };
    let cases = [
        ("it is the release's own", "password: old", &[SECRET], (keep(2, Hooks::Stored), 4)),
        ("the chart has changed as well", "{password: old, a: 1}", &[SECRET], (Upgrade, 4)),
        ("the chart looks up another object", "password: old", &[OTHERS_OBJECT], (Upgrade, 2)),
    ];
    for (name, stored, looked_up, expected) in cases {
        assert_eq!(decide(&verified(&manifest(stored)), &Chart { looked_up, ..random(once) }), expected, "{name}");
    }
}
