//! Hostile templates. Each runs in a process of its own, under caps on memory and processor time.

use std::process::Command;
use std::sync::Arc;
use std::time::SystemTime;

use go_template::{
    Args, Error, ErrorKind, Evaluator, File, Function, Host, Limits, Map, Param, STACK_SIZE, Templates, Value,
};
use sprig::SystemHost;

use crate::functions;

/// Tells a child process which template to run.
const CASE: &str = "SPRIG_HOSTILE_CASE";

/// Fewer than the default, which an unoptimised build would need a minute to spend.
const STEPS: u64 = if cfg!(debug_assertions) { 3_000_000 } else { 50_000_000 };
const MAX_GROWTH_KIB: usize = 64 << 10;

/// With `tpl`, a template can make the text that the parser then has to survive.
struct Tpl;

static TPL: &[Function] = &[Function::hosted("tpl", &[Param::String, Param::Any])];

impl Host for Tpl {
    fn now(&self) -> SystemTime {
        SystemHost.now()
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        SystemHost.fill_random(bytes);
    }

    fn call(&self, _: &str, evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Result<Value, Error> {
        evaluator.execute_text("tpl", args.str(0), args[1].clone()).map(Value::from)
    }
}

fn render(template: &str, dot: Value) -> Result<String, Error> {
    let run = || {
        let mut functions = functions();
        functions.extend(TPL);
        let mut templates = Templates::new(&functions);
        templates.add(&File::parse("test", template, &functions)?);
        let limits = Limits { steps: STEPS, ..Limits::default() };
        Evaluator::new(&templates, &Tpl, limits).execute("test", dot).map(|text| text.to_string())
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, run).unwrap().join().unwrap()
    })
}

/// The most memory that this process has had, where the system tells.
fn peak_kib() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}

#[test]
fn hostile_templates_hit_a_limit_within_64_mib() {
    if let Ok(template) = std::env::var(CASE) {
        let before = peak_kib();
        let error = render(&template, Value::Nil).map(|text| text.len()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Limit, "{}", error.message());
        let growth = peak_kib().zip(before).map(|(after, before)| after - before);
        assert!(growth < Some(MAX_GROWTH_KIB), "grew by {growth:?} KiB");
        return;
    }
    let table = include_str!("../cases/hostile.txt");
    let failures = crate::oracle::cases(table).into_iter().filter_map(|template| {
        let output = Command::new("sh")
            .args(["-c", r#"ulimit -t 60; ulimit -d 400000; exec "$0" --exact "$1""#])
            .arg(std::env::current_exe().unwrap())
            .arg("limits::hostile_templates_hit_a_limit_within_64_mib")
            .envs([(CASE, template.as_str()), ("RUST_BACKTRACE", "0")])
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        (!report.contains("ok. 1 passed")).then(|| format!("{template}\n{}: {report}", output.status))
    });
    assert_eq!(failures.collect::<String>(), "");
}

#[test]
fn cycles_are_freed_after_the_render() {
    let templates = [
        r#"{{ $_ := set . "self" . }}{{ len .self.self }}"#,
        r#"{{ $_ := set . "list" (list (dict "up" .)) }}{{ len . }}"#,
        r#"{{ $inner := dict "probe" .probe }}{{ merge $inner (dict "self" $inner) | len }}"#,
    ];
    for template in templates {
        let probe = Arc::<[u8]>::from([1]);
        let dot = Map::from_iter([("probe", Value::Bytes(Arc::clone(&probe)))]);
        assert_eq!(render(template, dot.into()).unwrap(), "2");
        assert_eq!(Arc::strong_count(&probe), 1, "{template}");
    }
}

#[test]
fn memory_that_is_freed_can_be_used_again() {
    let template = r#"{{ range 40 }}{{ $big := repeat 1000000 "a" }}{{ end }}done"#;
    assert_eq!(render(template, Value::Nil).unwrap(), "done");
}

#[test]
fn a_thousand_levels_of_recursion_fit() {
    let template = r#"{{ define "down" }}{{ if . }}{{ range list 1 }}{{ tpl `{{ template "down" . }}` (sub $ 1) }}{{ end }}
        {{- else }}bottom{{ end }}{{ end }}{{ template "down" 1000 }}"#;
    assert_eq!(render(template, Value::Nil).unwrap(), "bottom");
}

#[test]
fn merge_leaves_a_shared_typed_map_alone() {
    let shared = Map::from_iter([("a", Value::from("1"))]).with_type(&go_template::Type::STRING_MAP);
    let dot = Map::from_iter([("labels", shared.clone().into())]);
    let text = render(r#"{{ (merge . (dict "labels" (split "," "x"))).labels }}"#, dot.into());
    assert_eq!((text.unwrap().as_str(), shared.len()), ("map[_0:x a:1]", 1));
}
