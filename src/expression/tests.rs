use serde_json::json;

use super::*;
use crate::json;

fn evaluate(source: &str) -> Result<Option<Value>, EvaluationError> {
    let env: json::Object = ('a'..='h').map(|name| (name.to_string(), json!(1))).collect();
    let spec = json!({"size": "small", "replicas": 3, "ratio": 0.5, "password": "hunter22", "env": env, "none": []});
    let expression = Expression::compile_with(source, &["spec"]).unwrap_or_else(|error| panic!("{source}: {error}"));
    expression.evaluate(&Variables::new([("spec", &spec)]))
}

#[test]
fn results_keep_their_types() {
    let cases = [
        ("{'small': '8Gi', 'large': '100Gi'}[spec.size]", json!("8Gi")),
        ("spec.replicas + 1", json!(4)),
        ("spec.ratio * 3.0", json!(1.5)),
        ("spec.replicas > 1 ? {'enabled': true, 'ports': [80]} : null", json!({"enabled": true, "ports": [80]})),
        ("'true'", json!("true")),
        ("null", Value::Null),
        ("has(spec.tier) ? spec.tier : 'gold'", json!("gold")),
        ("spec.?tier.orValue('gold')", json!("gold")),
        ("spec.?size", json!("small")),
        ("optional.of(1).hasValue() && type(spec.size) == string", json!(true)),
        ("spec.size.upperAscii().split('A').join('-') + string(math.greatest(1, 2))", json!("SM-LL2")),
        ("'%s:%d'.format([spec.size, spec.replicas])", json!("small:3")),
        ("spec.size.matches('^s') && 'a' in spec.env && size(spec.none) == 0", json!(true)),
    ];
    for (source, expected) in cases {
        assert_eq!(evaluate(source), Ok(Some(expected)), "{source}");
    }
    assert_eq!(evaluate("spec.?tier"), Ok(None));
}

#[test]
fn the_keys_of_a_map_are_visited_in_order() {
    for source in [
        "spec.env.map(name, name).join()",
        "spec.env.filter(name, true).join()",
        "{'all': [1].map(n, spec.env.map(name, name))}.all[0].join()",
    ] {
        assert_eq!(evaluate(source), Ok(Some(json!("abcdefgh"))), "{source}");
    }
}

#[test]
fn an_error_names_the_cause_and_no_value() {
    let cases = [
        ("spec.tier", "no such key: tier", true),
        ("spec.none[0]", "a list is shorter than the index", true),
        ("spec.password + 1", "string", false),
        ("int(spec.password)", "int cannot use the value", false),
        ("spec.password < 1", "", false),
        ("spec.replicas / 0", "division by zero", false),
        ("[1.0 / 0.0]", "JSON cannot hold", false),
        ("lists.range(1000).all(a, lists.range(1000).all(b, true))", "iteration budget", false),
    ];
    for (source, expected, is_missing) in cases {
        let error = evaluate(source).unwrap_err();
        let message = error.to_string();
        assert!(message.contains(expected) && !message.contains("hunter22"), "{source}: {message}");
        assert_eq!(error.is_missing(), is_missing, "{source}");
    }
}

#[test]
fn mistakes_are_found_without_a_resource() {
    let deep = "(".repeat(200);
    let cases = [
        ("spec.size +", "it is not valid CEL at column 12"),
        ("", "it is not valid CEL"),
        (&deep, "it is not valid CEL"),
        ("spec.size.toUpper()", "there is no function toUpper"),
        ("gold", "there is no variable gold, only spec"),
    ];
    for (source, expected) in cases {
        let source = source.to_owned();
        let compile = move || Expression::compile_with(&source, &["spec"]).err().unwrap().to_string();
        let thread = std::thread::Builder::new().stack_size(helm_chart::STACK_SIZE);
        let message = thread.spawn(compile).unwrap().join().unwrap();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn the_fields_of_a_variable_are_found_outside_strings_and_calls() {
    let source =
        "spec.a.spec.x + spec.?b.orValue('spec.c') + string(spec.size()) + (has(spec.d) ? other.spec.e : spec.f)";
    assert_eq!(Vec::from_iter(Expression::compile(source).unwrap().fields_of("spec")), ["a", "b", "d", "f"]);
}
