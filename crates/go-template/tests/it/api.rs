//! Template sets, functions, hosts and errors as a caller sees them.

use std::cell::RefCell;
use std::time::SystemTime;

use go_template::{
    Args, Error, ErrorKind, Evaluator, File, Function, Functions, Host, Limits, List, Map, Param, Str, Templates, Value,
};

static HOSTED: &[Function] =
    &[Function::hosted("include", &[Param::String, Param::Any]), Function::hosted("tpl", &[Param::String, Param::Any])];

#[derive(Default)]
struct Includer {
    calls: RefCell<Vec<String>>,
}

impl Host for Includer {
    fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH
    }

    fn fill_random(&self, _: &mut [u8]) {}

    fn call(&self, name: &str, evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Result<Value, Error> {
        self.calls.borrow_mut().push(format!("{name} {}", args.str(0)));
        match name {
            "include" => evaluator.execute(args.str(0), args[1].clone()),
            _ => evaluator.execute_text("inline", args.str(0), args[1].clone()),
        }
        .map(Value::from)
    }
}

/// Runs the last of the files.
fn render_with(host: &Includer, files: &[(&str, &str)]) -> Result<Str, Error> {
    let mut functions = Functions::new();
    functions.extend(HOSTED);
    let mut templates = Templates::new(&functions);
    for (name, text) in files {
        templates.add(&File::parse(name, *text, &functions)?);
    }
    Evaluator::new(&templates, host, Limits::default()).execute(files.last().unwrap().0, Map::new().into())
}

fn render(files: &[(&str, &str)]) -> Result<Str, Error> {
    render_with(&Includer::default(), files)
}

#[test]
fn parsed_templates_and_values_can_be_shared_between_threads() {
    let functions = Functions::new();
    let mut templates = Templates::new(&functions);
    templates.add(&File::parse("t", "{{ .n }}", &functions).unwrap());
    let defaults = Map::from_iter([("n", Value::Int(0))]);
    let render = |n| {
        let values = defaults.deep_copy();
        values.insert("n", Value::Int(n));
        Evaluator::new(&templates, &Includer::default(), Limits::default()).execute("t", values.into()).unwrap()
    };
    let texts =
        std::thread::scope(|scope| [1, 2].map(|n| scope.spawn(move || render(n))).map(|thread| thread.join().unwrap()));
    assert_eq!(texts, ["1", "2"]);
    assert_eq!(defaults.get("n"), Some(Value::Int(0)));
}

#[test]
fn later_definition_wins_unless_it_is_blank() {
    let first = ("a", r#"{{define "x"}}1{{end}}{{define "y"}}1{{end}}"#);
    let second = ("b", r#"{{define "x"}}2{{end}}{{define "y"}} {{end}}{{template "x"}}{{template "y"}}"#);
    assert_eq!(render(&[first, second]).unwrap(), "21");
}

#[test]
fn definitions_in_text_last_only_while_it_runs() {
    let text = r#"{{define "x"}}outer{{end}}{{tpl `{{define "x"}}inner{{end}}{{include "x" .}}` .}} {{include "x" .}}"#;
    assert_eq!(render(&[("a", text)]).unwrap(), "inner outer");
}

#[test]
fn hosted_functions_reach_the_host_in_order() {
    let host = Includer::default();
    render_with(&host, &[("a", r#"{{define "x"}}{{tpl "t" .}}{{end}}{{include "x" .}}"#)]).unwrap();
    assert_eq!(*host.calls.borrow(), ["include x", "tpl t"]);
}

#[test]
fn error_has_the_whole_chain_of_templates() {
    let helpers =
        "{{define \"outer\"}}\n{{template \"inner\" .}}{{end}}\n{{define \"inner\"}}\n  a: {{ .x.y }}\n{{end}}";
    let error = render(&[("helpers", helpers), ("main", "{{ include \"outer\" . }}")]).unwrap_err();
    let chain: Vec<_> =
        error.frames().map(|frame| (&*frame.file, &*frame.template, frame.line, frame.column)).collect();
    assert_eq!(
        chain,
        [("main", "main", 1, Some(3)), ("helpers", "outer", 2, Some(11)), ("helpers", "inner", 4, Some(10))]
    );
    assert_eq!(error.frames().last().unwrap().source_line, "  a: {{ .x.y }}");
    assert_eq!((error.kind(), error.message()), (ErrorKind::Execution, "nil pointer evaluating interface {}.y"));
}

#[test]
fn builtin_slice_cuts_strings_and_checks_its_bounds() {
    assert_eq!(render(&[("a", r#"{{slice "abcd" 1 3}} {{slice "abcd" 3}}"#)]).unwrap(), "bc d");
    assert_eq!(render(&[("a", r#"{{slice "abcd" 3 1}}"#)]).unwrap_err().message(), "invalid slice index: 3 > 1");
    assert_eq!(render(&[("a", r#"{{slice "abcd" 5}}"#)]).unwrap_err().message(), "index out of range: 5");
}

#[test]
fn snapshot_and_shallow_copy_do_not_see_later_changes() {
    let map = Map::from_iter([("b", Value::Int(1)), ("a", Value::Nil), ("b", Value::Int(2))]);
    let (snapshot, copy, alias) = (map.entries(), map.shallow_copy(), map.clone());
    map.remove("a");
    assert_eq!(*snapshot, [("a".into(), Value::Nil), ("b".into(), Value::Int(2))]);
    assert_eq!((copy.len(), alias.len()), (2, 1));
}

#[test]
fn dropping_a_deep_value_needs_no_stack() {
    let probe = std::sync::Arc::<[u8]>::from([1]);
    let mut value = Value::Bytes(probe.clone());
    for _ in 0..200_000 {
        value = List::from(vec![Map::from_iter([("k", value)]).into()]).into();
    }
    drop(value);
    assert_eq!(std::sync::Arc::strong_count(&probe), 1);
}
