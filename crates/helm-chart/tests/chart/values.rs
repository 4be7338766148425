//! Merging values, choosing subcharts, `--set` and schemas.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{BOTH_HELMS, Fixture, pick, rounds, soup};

/// Prints every value so that its type shows.
const DUMP: &str = "# {{ .Template.Name }} {{ printf \"%#v\" .Values }} {{ toJson .Chart.Dependencies }}";

/// Few keys, so that layers often collide.
fn tree(rng: &mut Rng, depth: u8) -> Value {
    let entry = |rng: &mut Rng| {
        let value = match rng.u8(..10) {
            0 => Value::Null,
            1..3 => rng.bool().into(),
            3 => json!([rng.u8(..)]),
            5.. if depth > 0 => tree(rng, depth - 1),
            _ => rng.u8(..).into(),
        };
        (pick(rng, &["p", "q", "on"]), value)
    };
    (0..rng.usize(1..4)).map(|_| entry(rng)).collect()
}

fn values(rng: &mut Rng, subcharts: &[&str], depth: u8) -> Value {
    let mut values = tree(rng, 2);
    for (key, value) in [("global", tree(rng, 3)), ("tags", tree(rng, 0)), ("exports", tree(rng, 2))] {
        if rng.bool() {
            values[key] = value;
        }
    }
    for name in subcharts {
        if depth > 0 && rng.bool() {
            values[*name] = self::values(rng, &["leaf"], depth - 1);
        }
    }
    values
}

fn dependency(rng: &mut Rng, name: &str, alias: Option<&str>) -> Value {
    let own_switch = format!("{}.on", alias.unwrap_or(name));
    let imports = [json!("p"), json!({"child": "p", "parent": "q"}), json!({"child": "exports", "parent": "r.s"})];
    json!({
        "name": name,
        "version": "^1",
        "alias": alias,
        "condition": pick(rng, &["", &own_switch, "p.on,on", "global.on"]),
        "tags": pick(rng, &[&[][..], &["p"], &["p", "on"]]),
        "import-values": imports.into_iter().filter(|_| rng.u8(..4) == 0).collect::<Value>(),
    })
}

#[test]
fn random_families_of_charts_get_helms_values() {
    let mut rendered = 0;
    for mut rng in rounds(60) {
        let rng = &mut rng;
        let top =
            json!([dependency(rng, "one", None), dependency(rng, "two", Some("alias")), dependency(rng, "two", None)]);
        let one = if rng.bool() { format!("dependencies: [{}]", dependency(rng, "leaf", None)) } else { String::new() };
        let mut fixture = Fixture::new().file("given.json", values(rng, &["one", "two", "alias"], 2).to_string());
        for (folder, name, more, subcharts) in [
            ("", "top", format!("dependencies: {top}"), &["one", "two", "alias"][..]),
            ("charts/one/", "one", one, &["leaf"]),
            ("charts/one/charts/leaf/", "leaf", String::new(), &[]),
            ("charts/two/", "two", String::new(), &[]),
        ] {
            fixture = fixture
                .chart(folder, name, &more)
                .file(&format!("{folder}values.yaml"), values(rng, subcharts, 2).to_string())
                .file(&format!("{folder}templates/it.yaml"), DUMP);
        }
        for helm in BOTH_HELMS {
            fixture = fixture.for_helm(helm);
            rendered +=
                fixture.agrees(&["-f", fixture.path().join("given.json").to_str().unwrap()]).into_iter().count();
        }
    }
    assert!(rendered >= 60, "Helm refused all but {rendered} cases");
}

#[test]
fn random_assignments_are_read_as_helm_reads_them() {
    const KEYS: &[&str] =
        &["a", "b", "a.b", "a[0]", "l[1]", "l[0].k", "l[0][1]", r"x\.y", "m.k", "m.k.z", "l", "", "a[x]"];
    const VALUES: &[&str] = &[
        "1000000", "0", "07", "-3", "+4", "1.5", "TRUE", "null", "x", r"\,", "=", " ", "{", "{p,2}", "{}", "[1]",
        "\"s\"", ".",
    ];
    let fixture =
        Fixture::of(DUMP).file("values.yaml", "a: {keep: 1}\nb: 2").file("given.yaml", "l: [{k: 1}, 2]\nm: {k: v}");
    let given = fixture.path().join("given.yaml");
    let mut rendered = 0;
    for mut rng in rounds(80) {
        let assignments =
            (0..rng.usize(1..3)).map(|_| format!("{}={}", pick(&mut rng, KEYS), soup(&mut rng, VALUES, 2)));
        let line = assignments.collect::<Vec<_>>().join(",");
        let flag = pick(&mut rng, &["--set", "--set", "--set-string", "--set-json", "--set-literal"]);
        rendered += fixture.agrees(&["-f", given.to_str().unwrap(), flag, &line]).into_iter().count();
    }
    assert!(rendered >= 20, "Helm refused all but {rendered} cases");
}

#[test]
fn odd_assignments_are_read_as_helm_reads_them() {
    let fixture = Fixture::of(DUMP);
    let deep = |dots| format!("{}a=1", "a.".repeat(dots));
    for line in [
        "a",
        "a,b=1",
        "a=1,",
        "a.",
        "a[0]x=1",
        "a[-1]=1",
        "a[65537]=1",
        "a[0].b=",
        "a={x}b=1",
        "a.=1",
        &deep(30),
        &deep(31),
    ] {
        fixture.agrees(&["--set", line]);
    }
    assert!(fixture.agrees(&["--set-json", r#"a={"b":[1,2.5]} ,c= ,d[1]="x""#]).is_some());
}

#[test]
fn a_subchart_whose_version_does_not_fit_keeps_its_own_name() {
    let fixture = Fixture::of(DUMP)
        .chart("", "top", "dependencies: [{name: sub, version: 2.x, alias: other, condition: other.on}]")
        .chart("charts/sub/", "sub", "")
        .file("charts/sub/templates/it.yaml", DUMP);
    assert!(fixture.agrees(&["--set", "other.on=false"]).unwrap().contains("top/charts/sub/"));
}

#[test]
fn requirements_yaml_declares_the_dependencies_of_old_charts() {
    let fixture = Fixture::of("# {{ .Files.Get \"requirements.yaml\" | len }} {{ .Chart.APIVersion }}")
        .file("Chart.yaml", "name: top\nversion: 1")
        .file("requirements.yaml", "dependencies: [{name: sub, version: '*', condition: use}]")
        .chart("charts/sub/", "sub", "")
        .file("charts/sub/templates/it.yaml", DUMP);
    assert!(fixture.agrees(&["--set", "use=true"]).unwrap().contains("charts/sub"));
    assert!(!fixture.agrees(&["--set", "use=false"]).unwrap().contains("charts/sub"));
}

#[test]
fn schemas_judge_the_merged_values_of_enabled_charts() {
    let schema =
        json!({"required": ["n"], "properties": {"n": {"type": "integer", "minimum": 1}, "s": {"pattern": "^a"}}});
    let fixture = Fixture::of(DUMP)
        .chart("", "top", "dependencies: [{name: sub, version: 1.0.0, condition: use}]")
        .file("values.yaml", "'n': 1000000")
        .file("values.schema.json", schema.to_string())
        .chart("charts/sub/", "sub", "")
        .file("charts/sub/values.schema.json", schema.to_string());
    for (line, accepted) in [
        ("use=false", true),
        ("sub.n=1", true),
        ("use=true", false),
        ("sub.n=1,n=0", false),
        ("sub.n=1,s=b", false),
        ("sub.n=1,n=null", false),
    ] {
        assert_eq!(fixture.agrees(&["--set", line]).is_some(), accepted, "{line}");
    }
}

#[test]
fn a_schema_on_the_web_allows_anything_and_one_outside_the_chart_is_refused() {
    let with_reference = |target: &str| {
        let schema = json!({"properties": {"a": {"$ref": target}, "b": {"type": "string"}}});
        Fixture::of(DUMP).file("values.schema.json", schema.to_string())
    };
    let remote = with_reference("https://schemas.invalid/all.json#/definitions/io.k8s.Pod");
    assert!(remote.render(json!({"a": 1})).is_ok());
    assert!(remote.render(json!({"b": 1})).is_err());
    for target in ["other.json", "file:///etc/hostname", "file://./elsewhere/shared.json"] {
        let refused = with_reference(target).file("shared.json", "{}").render(json!({}));
        assert!(refused.unwrap_err().to_string().contains("only to JSON files of its chart"), "{target}");
    }
}

#[test]
fn a_schema_may_refer_to_files_of_its_chart() {
    let shared = json!({"definitions": {"word": {"$ref": "word.json"}}});
    for path in [
        "my%20schemas/shared.json",
        "file://./my schemas/shared.json",
        "file://./helm-charts/top/my schemas/shared.json",
        "file:///opt/helm/helm-charts/top/my schemas/shared.json",
        "file://./top/charts/sub/my schemas/shared.json",
    ] {
        let schema = json!({"properties": {"a": {"$ref": format!("{path}#/definitions/word")}}});
        let folder = if path.contains("sub") { "charts/sub/" } else { "" };
        let fixture = Fixture::of(DUMP)
            .chart("charts/sub/", "sub", "")
            .file("values.schema.json", schema.to_string())
            .file(&format!("{folder}my schemas/shared.json"), shared.to_string())
            .file(&format!("{folder}my schemas/word.json"), r#"{"type": "string", "pattern": "^[\\w-.]+$"}"#);
        assert!(fixture.render(json!({"a": "a-b"})).is_ok(), "{path}");
        let error = fixture.render(json!({"a": 1})).unwrap_err().to_string();
        assert!(error.contains("at '/a': got number, want string"), "{path}: {error}");
    }
}

#[test]
fn schemas_may_use_gos_urls_and_patterns() {
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "definitions": {"list[a^b]": {"$id": "#/definitions/list[a^b]", "pattern": "^{{.*}}$"}},
        "properties": {
            "code": {"$ref": "#/definitions/list[a^b]"},
            "url": {"format": "uri"},
            "names": {"patternProperties": {r"^[\w-.]+$": true}, "additionalProperties": false},
        },
    });
    let fixture = Fixture::of(DUMP).file("values.schema.json", schema.to_string());
    for (line, accepted) in [
        (r#"code="{{ x }}",url="https://example.com/{{ x }}",names={"a-b.c":1}"#, true),
        (r#"code="x""#, false),
        (r#"url="example.com""#, false),
        (r#"names={"a b":1}"#, false),
    ] {
        assert_eq!(fixture.agrees(&["--set-json", line]).is_some(), accepted, "{line}");
    }
}

#[test]
fn a_subchart_with_two_aliases_treats_its_own_subcharts_as_in_helm() {
    const VALUES: &str = "# {{ toJson .Values }}";
    for own in ["", "dependencies: [{name: leaf, version: 1.0.0, condition: use, import-values: [data]}]"] {
        let mut fixture = Fixture::of(VALUES)
            .chart(
                "",
                "top",
                "dependencies: [{name: sub, version: 1.0.0, alias: a}, {name: sub, version: 1.0.0, alias: b}]",
            )
            .chart("charts/sub/", "sub", own)
            .file("charts/sub/templates/it.yaml", VALUES)
            .chart("charts/sub/charts/leaf/", "leaf", "")
            .file("charts/sub/charts/leaf/values.yaml", "exports: {data: {imported: 1}}")
            .file("charts/sub/charts/leaf/templates/it.yaml", VALUES);
        for line in ["a.leaf.id=1,b.leaf.id=2", "a.use=false", "b.use=false"] {
            for helm in BOTH_HELMS {
                fixture = fixture.for_helm(helm);
                assert!(fixture.agrees(&["--set", line]).is_some());
            }
        }
    }
}

#[test]
fn a_malformed_schema_is_refused_where_helm_refuses_it() {
    let mut fixture = Fixture::of(DUMP);
    let mut refused = 0;
    for draft in ["http://json-schema.org/draft-07/schema#", "https://json-schema.org/draft/2020-12/schema"] {
        for unused in [
            json!({"type": "int"}),
            json!({"required": true}),
            json!({"required": ["a", "a"]}),
            json!({"items": [{}]}),
            json!({"properties": {"a": "string"}}),
            json!({"exclusiveMinimum": true}),
            json!({"$id": "#/properties/a"}),
            json!({"$ref": "#/absent"}),
            json!({"pattern": "(?=a)"}),
            json!({"patternProperties": {"(": true}}),
            json!({"description": null}),
            json!({"anyOf": []}),
            json!({"form": true, "default": null}),
        ] {
            let schema = json!({"$schema": draft, "properties": {"unused": unused}});
            fixture = fixture.file("values.schema.json", schema.to_string());
            refused += usize::from(fixture.agrees(&[]).is_none());
        }
    }
    assert_eq!(refused, 22);
}
