//! What a render reserves with its host, against what the allocator sees.

use std::cell::{Cell, RefCell};

use helm_chart::{Capabilities, Chart, Error, Host, Offline, Release, Request, Values};
use serde_json::{Value, json};

use crate::support::{Fixture, on_large_stack};

const REFUSAL: &str = "the budget is spent";

struct Granting {
    limit: usize,
    reserved: Cell<usize>,
    answer: RefCell<String>,
}

impl Host for Granting {
    fn lookup(&self, _: &str, _: &str, _: &str, _: &str) -> Result<Values, String> {
        Ok(Values::new())
    }

    fn lookup_json(&self, _: &str, _: &str, _: &str, _: &str) -> Result<String, String> {
        Ok(self.answer.borrow().clone())
    }

    fn reserve_memory(&self, total_bytes: usize) -> Result<(), String> {
        assert!(total_bytes >= self.reserved.get() + (64 << 10));
        if total_bytes > self.limit {
            return Err(REFUSAL.into());
        }
        self.reserved.set(total_bytes);
        Ok(())
    }

    fn now(&self) -> jiff::Timestamp {
        Offline.now()
    }

    fn fill_random(&self, buf: &mut [u8]) {
        Offline.fill_random(buf);
    }
}

struct Measured {
    outcome: Result<(), Error>,
    reserved: usize,
    allocated: usize,
}

fn measure(chart: &Chart, values: &Value, limit: usize) -> Measured {
    on_large_stack(|| {
        let pod = json!({"metadata": {"name": "web", "annotations": {"padding": "x".repeat(10_000)}}});
        let answer = json!({"items": vec![pod; 300]}).to_string().into();
        let host = Granting { limit, reserved: Cell::new(0), answer };
        let release = Release { name: "rel".into(), namespace: "ns".into(), revision: 1, is_install: true };
        let capabilities = Capabilities::default();
        let values = values.as_object().unwrap();
        let request = Request { release: &release, values, capabilities: &capabilities, host: &host };
        chart.check().unwrap();
        let mut outcome = Ok(());
        let held = allocation_counter::measure(|| outcome = chart.render(&request).map(drop));
        Measured { outcome, reserved: host.reserved.get(), allocated: held.bytes_max as usize }
    })
}

/// Charts and values that each need a few MiB, in different ways.
fn large_renders() -> Vec<(&'static str, Fixture, Value)> {
    let maps = |count| json!({"items": vec![json!({"a": 1}); count]});
    // Only values that `boon` has to judge are copied.
    let schema = r#"{"properties": {"items": {"multipleOf": 1}}}"#;
    let code = |text| (text, Fixture::of(text), json!({}));
    vec![
        ("values", Fixture::of("a: 1"), maps(20_000)),
        ("schema", Fixture::of("a: 1").file("values.schema.json", schema), maps(4_000)),
        code("{{ range 12000 }}---\nkind: ConfigMap\nmetadata: {name: c{{ . }}}\n{{ end }}"),
        code("{{ range 8000 }}---\nmetadata: {annotations: {helm.sh/hook: test}}\n{{ end }}"),
        code("a: [{{ repeat 150000 `1,` }}]"),
        code("a: {{ repeat 1500000 `x` }}"),
        code("{{ $d := dict }}{{ range 20000 }}{{ $_ := set $d (toString .) (list .) }}{{ end }}"),
        code("{{ $_ := tpl `{{ $_ := until 150000 }}` . }}"),
        code("{{ $_ := printf `a: [%s]` (repeat 20000 `{a: 1},`) | fromYaml }}"),
        code("{{ $_ := printf `{\"a\": [%s1]}` (repeat 20000 `{\"a\": 1},`) | fromJson }}"),
        code("{{ $_ := toYaml (until 100000) }}"),
        code("{{ $_ := toJson (until 100000) }}"),
        code("{{ range 3 }}{{ range (lookup `v1` `Pod` `` ``).items }}{{ $_ := .metadata.name }}{{ end }}{{ end }}"),
    ]
}

#[test]
fn the_total_is_close_to_what_is_allocated() {
    let mut wrong = Vec::new();
    for (name, fixture, values) in large_renders() {
        let Measured { outcome, reserved, allocated } = measure(&fixture.load(), &values, usize::MAX);
        outcome.unwrap();
        // The counter leaves out the allocator's own overhead, and sees both blocks of a buffer that grows.
        if !(allocated * 3 / 5..allocated * 2).contains(&reserved) {
            wrong.push(format!("{name}: {reserved} reserved, {allocated} allocated"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_refusal_ends_the_render_before_the_memory_is_taken() {
    const LIMIT: usize = 1 << 20;
    for (name, fixture, values) in large_renders() {
        let Measured { outcome, allocated, .. } = measure(&fixture.load(), &values, LIMIT);
        assert!(outcome.unwrap_err().to_string().contains(REFUSAL), "{name}");
        // The text of a lookup is the host's own doing.
        assert!(allocated < 2 * LIMIT || name.contains("lookup"), "{name}: {allocated}");
    }
}

#[test]
fn the_stack_of_a_deep_recursion_counts() {
    let text = r#"{{ define "a" }}{{ if . }}{{ include "a" (sub . 1) }}{{ end }}{{ end }}{{ include "a" 900 }}"#;
    let Measured { outcome, reserved, allocated } = measure(&Fixture::of(text).load(), &json!({}), usize::MAX);
    outcome.unwrap();
    assert!(reserved > allocated + (512 << 10), "{reserved} reserved, {allocated} allocated");
}

#[test]
fn a_small_chart_reserves_little() {
    let chart = Fixture::of("kind: ConfigMap\ndata: {{ toJson .Values }}").load();
    let Measured { outcome, reserved, .. } = measure(&chart, &json!({"a": "b"}), usize::MAX);
    outcome.unwrap();
    assert!(reserved <= 128 << 10, "{reserved}");
}
