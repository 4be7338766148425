//! The rules against `boon`, on generated schemas and values.

use fastrand::Rng;
use serde_json::{Value, json};

use super::super::validator::{Order, Soundness, Validator};
use super::Rules;
use crate::values::map_from_json;

const DRAFT_7: &str = "http://json-schema.org/draft-07/schema#";
const DRAFTS: [&str; 3] =
    [DRAFT_7, "https://json-schema.org/draft/2019-09/schema", "https://json-schema.org/draft/2020-12/schema"];

fn pick(rng: &mut Rng, choices: &Value) -> Value {
    rng.choice(choices.as_array().unwrap()).unwrap().clone()
}

fn value(rng: &mut Rng, depth: u8) -> Value {
    match rng.u8(..if depth == 0 { 2 } else { 4 }) {
        0 | 1 => pick(rng, &json!([null, true, false, 0, 1, 2, 1.5, -1, "", "a", "ab", "é", "1.2.3.4"])),
        2 => (0..rng.u8(..4)).map(|_| value(rng, depth - 1)).collect(),
        _ => (0..rng.u8(..4)).map(|_| (rng.choice(["a", "b", "ab"]).unwrap(), value(rng, depth - 1))).collect(),
    }
}

fn schema(rng: &mut Rng, depth: u8) -> Value {
    if depth == 0 {
        return pick(rng, &json!([true, false, {}, {"type": "string"}, {"minimum": 1}]));
    }
    (0..rng.u8(1..4)).map(|_| keyword(rng, depth - 1)).collect()
}

fn keyword(rng: &mut Rng, depth: u8) -> (&'static str, Value) {
    let (names, content) = match rng.u8(..13) {
        0 => ("type", pick(rng, &json!(["integer", "number", "object", ["string", "null"], ["array", "boolean"]]))),
        1 => ("minimum maximum exclusiveMinimum exclusiveMaximum", pick(rng, &json!([0, 1, 1.5]))),
        2 => ("minLength maxLength minItems maxItems minProperties maxProperties", rng.u8(..3).into()),
        3 => ("enum const default", json!([value(rng, 0), value(rng, 1)])),
        4 => ("const", value(rng, 1)),
        5 => ("required", pick(rng, &json!([[], ["a"], ["a", "b"]]))),
        6 => ("pattern format", pick(rng, &json!(["^a", "ipv4", r"^\w$", "^{{"]))),
        7 => ("uniqueItems", rng.bool().into()),
        8 => ("allOf anyOf oneOf", json!([schema(rng, depth), schema(rng, depth)])),
        9 => ("properties patternProperties dependencies", json!({"a": schema(rng, depth), "b": schema(rng, depth)})),
        10 => ("$ref", pick(rng, &json!(["#/definitions/a~1b", "#/unknown/0", "https://a.invalid/s#/x", "#"]))),
        _ => (
            "items additionalItems contains additionalProperties propertyNames not if if then else",
            schema(rng, depth),
        ),
    };
    let name = rng.choice(names.split(' ').collect::<Vec<_>>()).unwrap();
    // Some keywords get a value of the wrong shape.
    (name, if rng.u8(..60) == 0 { value(rng, 1) } else { content })
}

fn judge(rules: &Rules, value: &Value) -> Option<bool> {
    let wrapped = map_from_json(json!({"it": value}).as_object().unwrap()).unwrap();
    rules.judge(&wrapped.get("it").unwrap())
}

fn read(schema: &Value) -> Option<Rules> {
    Rules::read(schema.to_string().as_bytes())
}

#[test]
fn rules_judge_as_boon_does() {
    let mut rng = Rng::with_seed(0);
    let (mut accepted, mut refused) = (0, 0);
    for _ in 0..1_500 {
        let mut document = schema(&mut rng, 3);
        document["$schema"] = rng.choice(DRAFTS).into();
        document["definitions"] = json!({"a/b": schema(&mut rng, 1)});
        document["unknown"] = json!([schema(&mut rng, 1)]);
        let Some(rules) = read(&document) else { continue };
        let validator = Validator::build(document.clone(), Soundness::Unknown, Order::Whole, &Default::default());
        let validator = validator.unwrap_or_else(|problem| panic!("{document}: {problem}"));
        for _ in 0..20 {
            let value = value(&mut rng, 2);
            let Some(is_valid) = judge(&rules, &value) else { continue };
            assert_eq!(is_valid, validator.accepts(&value), "{value} against {document}");
            *if is_valid { &mut accepted } else { &mut refused } += 1;
        }
    }
    assert!(accepted > 3_000 && refused > 3_000, "{accepted} accepted, {refused} refused");
}

#[test]
fn rare_schemas_are_left_to_boon() {
    for schema in [
        json!({"$schema": "http://json-schema.org/draft-04/schema#"}),
        json!({"unevaluatedProperties": false}),
        json!({"$schema": DRAFT_7, "items": [{}]}),
        json!({"items": {"$id": "inner", "not": {"$ref": "#/items"}}}),
        json!({"$ref": "#node"}),
        json!({"$ref": "other.json"}),
        json!({"$id": "https://a.invalid/s", "items": {"$ref": "https://a.invalid/s#/not"}, "not": {}}),
    ] {
        assert!(read(&schema).is_none(), "{schema}");
    }
}

#[test]
fn doubtful_values_are_left_to_boon() {
    for (schema, value) in [
        (json!({"not": {"$ref": "#"}}), json!(1)),
        (json!({"uniqueItems": true}), json!([{}, {}])),
        (json!({"const": 9_007_199_254_740_993_i64}), json!(9_007_199_254_740_992_i64)),
    ] {
        assert_eq!(judge(&read(&schema).unwrap(), &value), None, "{schema}");
    }
}

#[test]
fn a_subschema_is_read_once_however_it_is_referred_to() {
    let link = |index: usize| (format!("p{index}"), json!({"$ref": format!("#/properties/p{}", index / 2)}));
    let properties: serde_json::Map<_, _> = (0..20_000).map(link).collect();
    assert_eq!(read(&json!({"properties": properties})).unwrap().subschema_count(), 20_001);
}
