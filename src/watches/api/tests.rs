use super::*;
use crate::testing;

const API: &str = r#"
expose: [replicas, image.tag, resources, 'podLabels.example\.com/tier', port, limits, disks]
schema:
  properties:
    size: {type: string, enum: [small, large], default: small}
    share: {type: number, minimum: 0}
    port: {x-kubernetes-int-or-string: true}
    name: {type: string, pattern: '^[a-z]+$', maxLength: 8}
    users: {type: array, items: {type: object, required: [name], properties: {name: {type: string}}}}
    limits: {type: object, properties: {cpu: {type: string, x-kubernetes-validations: [{rule: int(self) < 5}]}}}
    disks: {type: array, items: {type: string, x-kubernetes-validations: [{rule: isQuantity(self)}]}}
    backup:
      type: object
      default: {}
      properties: {keep: {type: integer, default: 7}, at: {type: string}}
  x-kubernetes-validations:
  - {rule: "self.size == 'large' || self.backup.keep <= 7", message: only a large database keeps more than 7}
  - {rule: "self.size == oldSelf.size"}
  - {rule: "!has(self.name) || isQuantity(self.name)"}
mappings:
  disk.size: "{'small': '8Gi', 'large': '100Gi'}[spec.size]"
  disk: "{'days': spec.backup.keep + 1}"
  cache: spec.?share.optMap(share, share * 2.0)
  owner: metadata.labels.?team
  names: spec.?users.optMap(users, users.map(user, user.name))
  first: "has(spec.users) ? optional.of(spec.users[0].name) : optional.none()"
"#;

/// What the chart gets from `values-from` and a spec, both as YAML.
fn values(values_from: &str, spec: &str) -> Result<Value, String> {
    let watch = testing::watch(json!({"api": yaml::parse(API).unwrap()}));
    let defaults = json!({"resources": {"limits": {"cpu": 1}}});
    let (api, chart) = (watch.api.as_ref().unwrap(), &watch.chart.bundled().unwrap().helm);
    let [values_from, spec] = [values_from, spec].map(|text| yaml::parse(text).unwrap().as_object().unwrap().clone());
    let checked = api.values(values_from, spec, &json!({"labels": {}})).and_then(|values| {
        api.check_types(&values, defaults.as_object().unwrap(), chart)?;
        Ok(values)
    });
    let ResourceValues { mut values_from, spec, mapped } = checked.map_err(|error| error.to_string())?;
    json::overlay(&mut values_from, &spec);
    json::overlay(&mut values_from, &mapped);
    Ok(values_from.into())
}

#[test]
fn the_chart_gets_exposed_values_and_mappings_and_nothing_else() {
    let cases = [
        ("{}", "{}", "{disk: {size: 8Gi, days: 8}}"),
        ("{}", "{size: null, backup: {keep: 1.0}}", "{disk: {size: 8Gi, days: 2}}"),
        (
            "{}",
            "{size: large, share: 1, users: [{name: a}]}",
            "{disk: {size: 100Gi, days: 8}, cache: 2.0, first: a, names: [a]}",
        ),
        (
            "{image: {tag: a}, replicas: 2}",
            "{image: {tag: b}, resources: {any: {thing: null}}, podLabels: {example.com/tier: x}}",
            "{disk: {size: 8Gi, days: 8}, image: {tag: b}, replicas: 2, resources: {any: {thing: null}}, \
              podLabels: {example.com/tier: x}}",
        ),
    ];
    for (values_from, spec, expected) in cases {
        let mut values = values(values_from, spec).unwrap();
        json::whole_floats_to_integers(&mut values);
        assert_eq!(values, yaml::parse(&expected.replace("2.0", "2")).unwrap(), "{spec}");
    }
}

#[test]
fn a_refusal_names_the_field_and_not_its_value() {
    let many_users = json!({"users": vec![json!({"name": "a"}); 1000]}).to_string();
    let cases = [
        ("{}", "{image: {name: hunter2}}", "spec cannot set image.name: this kind's API has only backup, name, share"),
        ("{}", "{extraDeploy: [hunter2], a: {b: {}}}", "spec cannot set a.b, extraDeploy:"),
        ("{}", "{image: hunter2}", "spec cannot set image:"),
        ("{}", "{image: null}", "spec cannot set image:"),
        ("{}", "{image.tag: hunter2}", "spec cannot set image.tag:"),
        ("{}", "{disk: {size: hunter2}}", "spec cannot set disk.size:"),
        ("{}", "{users: [{name: a, role: hunter2}]}", "spec cannot set users.0.role:"),
        ("{image: {name: hunter2}}", "{}", "values-from cannot set image.name:"),
        ("{image: null}", "{}", "values-from cannot set image:"),
        ("{limits: {other: hunter2}}", "{}", "values-from cannot set limits.other:"),
        ("{limits: {cpu: hunter2}}", "{}", "spec.limits.cpu: the rule int(self) < 5 fails"),
        ("{disks: [hunter2]}", "{}", "values-from cannot set disks, because only the API server can validate it"),
        ("{}", r#"{resources: {limits: {cpu: "1\nhunter2: a"}}}"#, "spec.resources.limits.cpu must be a number"),
        ("{}", &many_users, "the spec is too large for the loop in the mapping to"),
        ("{size: hunter2}", "{}", "values-from cannot set size:"),
        ("{replicas: hunter2}", "{}", "spec.replicas must be of the type integer"),
        ("{port: [hunter2]}", "{}", "spec.port must be of the type integer or string"),
        ("{}", "{size: hunter2}", r#"spec.size must be one of "small", "large""#),
        ("{}", "{name: hunter2, share: -1}", "spec.name must match ^[a-z]+$; spec.share must be at least 0"),
        ("{}", "{users: [{}]}", "spec.users.0.name is required"),
        ("{}", "{backup: {keep: 8}}", "spec: only a large database keeps more than 7"),
        ("{}", "{users: []}", "the mapping to first fails for this resource: a list is shorter than the index"),
    ];
    for (values_from, spec, expected) in cases {
        let message = values(values_from, spec).unwrap_err();
        assert!(message.starts_with(expected) && !message.contains("hunter2"), "{values_from} {spec}: {message}");
    }
}

#[test]
fn a_mistake_in_the_schema_names_its_line() {
    let cases = [
        ("size: {type: string}", "schema.yaml: put the fields of spec under `properties`"),
        ("", "schema.yaml: it must hold one YAML document"),
        ("properties:\n  a: {type: string}\n  b: {enum: [x]}", "schema.yaml:3: properties: b: it needs a `type`"),
        ("properties:\n  a:\n    type: int", "schema.yaml:3: properties: a: type: it must be one of string"),
        ("properties:\n  a: {type: array}", "schema.yaml:2: properties: a: items: it is required"),
        ("properties:\n  a: {type: string, defualt: x}", "defualt: unknown key; did you mean default?"),
        ("properties:\n  a: {type: string, enum: [15, 16]}", "enum: [0]: it is not of the field's type"),
        ("properties:\n  a: {type: string, enum: [x], default: z}", r#"default: it must be one of "x""#),
        ("properties:\n  a: {type: string, required: true}", "required: it must be a list"),
        ("properties:\n  a: {$ref: '#/b'}", "a CRD cannot have references"),
        ("properties: {}\nx-kubernetes-preserve-unknown-fields: true", "schema.yaml:2: x-kubernetes-preserve"),
        (
            "properties: {}\nx-kubernetes-validations:\n- rule: self.a >",
            "schema.yaml:3: x-kubernetes-validations: [0]: rule",
        ),
        ("properties:\n  image: {type: string}", "expose: image.tag is below a field"),
        ("properties:\n  a: {type: string, pattern: 'a{1,2000}'}", "pattern: the API server may not take `{1,2000}`"),
        ("properties:\n  a: {type: string, anyOf: [{description: a}]}", "description: a CRD cannot have it below"),
        ("properties:\n  a: {type: array, items: {type: object}, x-kubernetes-list-type: map}", "a map needs"),
        ("{required: [a], default: {}, properties: {a: {type: string, default: x}}}", "default: it.a is required"),
        ("{properties: {}, x-kubernetes-validations: [{rule: has(self.image) || has(self.b)}]}", "reads self.b, and"),
        ("properties: [", "schema.yaml:"),
    ];
    let folder = tempfile::tempdir().unwrap();
    for (text, expected) in cases {
        std::fs::write(folder.path().join("schema.yaml"), text).unwrap();
        let written = json!({"expose": ["image.tag"], "schema": "schema.yaml"});
        let message = KindApi::parse(&written, folder.path()).err().unwrap().to_string();
        assert!(message.contains(expected), "{text}: {message}");
    }
}
