//! Helm's own functions and objects.

use crate::support::Fixture;

fn fixture() -> Fixture {
    let metadata = "appVersion: 1.10\ndescription: \"two\\nlines\"\nkeywords: [a, 1]\nannotations: {a/b: yes}\n\
        maintainers: [{name: Team, url: 'https://example.com'}]\n\
        dependencies: [{name: sub, version: 1.x, alias: other, tags: [t], import-values: [data]}]";
    let values = "big: 1000000\nempty: ''\nnested: {list: [1, a, null], map: {k: v}}\ntext: '{{ .Release.Name }}-{{ .Values.zz }}'\n\
        toml: {z: 1, a b: \"q\\\"\\u0001\", t: {u: {v: [1.5, true]}, w: []}, rows: [{x: 1, s: {m: 2}}, {}], mix: [1, {b: {}, a: 2, c: null}]}";
    let files = ["conf/a.ini", "conf/b.txt", "conf/deep/c.ini", "top.ini", "crds/x.txt"];
    let fixture = files.iter().fold(Fixture::new(), |fixture, name| fixture.file(name, format!("{name}\n\nend\n")));
    fixture
        .chart("", "top", metadata)
        .file("values.yaml", values)
        .file("binary", b"\xFF\xE2\x82 ok")
        .file("templates/_helpers.tpl", r#"{{ define "echo" }}{{ .zz }}{{ end }}{{ define "both" }}top{{ end }}"#)
        .chart("charts/sub/", "sub", "")
        .file("charts/sub/values.yaml", "exports: {data: {imported: 1}}")
        .file(
            "charts/sub/templates/_helpers.tpl",
            r#"{{ define "both" }}sub{{ end }}{{ define "name" }}{{ .Chart.Name }}{{ end }}"#,
        )
}

/// Each line is a pipeline.
#[track_caller]
fn assert_print_alike(table: &str) {
    let cases: Vec<_> = table.trim().lines().map(|line| format!("{{{{ {} }}}}", line.trim())).collect();
    fixture().agrees_on_each(&cases, |index| cases[index].clone());
}

#[test]
fn built_in_objects_have_gos_types_and_shapes() {
    assert_print_alike(
        r#"
        list . .Values .Release .Chart .Files .Template .Subcharts .Capabilities | len
        printf "%T %T %T %T %T %T %T %T" . .Values .Release .Chart .Files .Template .Subcharts .Capabilities
        printf "%T %T %T" .Values.nested .Subcharts.other .Subcharts.other.Values
        keys . | sortAlpha
        .Release
        typeOf .Release.Revision
        .Template
        toJson .Chart
        toYaml .Chart
        toYamlPretty .Chart.Maintainers
        .Subcharts.other.Chart
        toJson .Subcharts.other.Values
        list .Chart.Name .Chart.AppVersion .Chart.IsRoot .Chart.Metadata.Name .Chart.Sources .Chart.Annotations.zz
        printf "%T %T %T %T" .Chart.Keywords .Chart.Annotations .Chart.Dependencies .Chart.Maintainers
        (first .Chart.Dependencies).Name
        index .Chart.Maintainers 0
        toJson .Chart.Sources
        toJson (deepCopy .Chart)
        .Capabilities.KubeVersion
        toString .Capabilities.KubeVersion
        toYaml .Capabilities.KubeVersion
        list .Capabilities.KubeVersion.GitVersion .Capabilities.KubeVersion.Minor .Capabilities.KubeVersion.String
        list (.Capabilities.APIVersions.Has "apps/v1") (.Capabilities.APIVersions.Has "apps/v1/Deployment")
        has "batch/v1" .Capabilities.APIVersions
        .Capabilities.APIVersions | sortAlpha
        semverCompare "~3.19.0" .Capabilities.HelmVersion.Version
        regexMatch "{(v[0-9])*[^}]*}}$" (toString .Capabilities)
        typeOf .Values.AsMap
        .Values.YAML
        .Values.Table "nested.map"
        .Values.PathValue "nested.map.k"
        "#,
    );
}

#[test]
fn files_are_read_and_matched() {
    assert_print_alike(
        r#"
        .Files.Get "top.ini"
        list (.Files.Get "absent") (.Files.Get "values.yaml") (.Files.Get "templates/_helpers.tpl")
        .Files.GetBytes "binary"
        toJson (.Files.GetBytes "absent")
        toYaml (.Files.GetBytes "binary")
        toYaml (.Files.Get "binary")
        toYamlPretty (.Files.Get "binary" | repeat 20)
        toYamlPretty (dict "a" (.Files.Get "binary") "b" (.Files.GetBytes "binary"))
        index .Files "top.ini" | toString
        .Files.Lines "top.ini" | toJson
        .Files.Lines "absent" | toJson
        (.Files.Glob "conf/*").AsConfig
        (.Files.Glob "**.ini").AsSecrets
        (.Files.Glob "conf/**/*.ini").AsConfig
        (.Files.Glob "conf/?.{ini,txt}").AsConfig
        (.Files.Glob "{top,conf/[a-b]}.*").AsConfig
        (.Files.Glob "conf/[!a].*").AsConfig
        (.Files.Glob "conf/[ab]\\.ini").AsConfig
        (.Files.Glob "nothing").AsConfig
        len (.Files.Glob "[")
        len (.Files.Glob "")
        ((.Files.Glob "conf/**").Glob "*/*.txt").Get "conf/b.txt"
        "#,
    );
}

#[test]
fn templates_include_and_evaluate_one_another() {
    assert_print_alike(
        r#"
        include "both" .
        include "name" .Subcharts.other
        include "echo" . | len
        tpl .Values.text .
        tpl "{{ .zz }}" . | len
        tpl "" .
        tpl "{{ . }}" 3
        tpl `{{ define "both" }}inner{{ end }}{{ include "both" . }}{{ tpl "{{ include \"both\" . }}" . }}` .
        include "both" .
        tpl "{{ .Template.Name }}" .
        include (print .Template.BasePath "/_helpers.tpl") .
        list (required "m" 0) (required "m" false) (required "m" list)
        lookup "v1" "Secret" "a" "b" | toJson
        getHostByName "localhost"
        "#,
    );
}

#[test]
fn converters_hide_their_failures_as_helms_do() {
    assert_print_alike(
        r#"
        list .Values.big (toYaml .Values.big) (toYamlPretty .Values.big) (toJson .Values.big)
        list (toYaml .Values.zz) (toYaml list) (toYaml (rest list)) (toYamlPretty (rest list)) (toYaml (until 2))
        toYaml (dict "a" (float64 "inf"))
        toJson (dict "a" (float64 "nan"))
        toYamlPretty (list (float64 "-inf") (float64 "nan"))
        toYaml (dict "t" (toDate "2006-01-02 MST" "2001-02-03 UTC") "v" (semver "1.2.3-a"))
        toYamlPretty (dict "t" (toDate "2006-01-02 MST" "2001-02-03 UTC") "v" (semver "1.2.3-a"))
        fromYaml "" | toJson
        fromYaml "a: 1" | values | first | typeOf
        fromYamlArray "" | toJson
        fromYamlArray "- a\n- {b: 1}"
        fromYamlArray "a: 1"
        fromYamlArray "["
        fromJson "null" | toJson
        fromJson "[1]"
        fromJson "true"
        fromJson "{"
        fromJson ""
        fromJsonArray "[1, {}]"
        fromJsonArray "{}"
        fromJsonArray "1"
        toToml .Values.toml
        toToml .Values.nested
        toToml (dict "big" .Values.big "int" 1 "tiny" 0.0000001 "huge" 1e22 "" (list (list 1) list))
        toToml (dict "t" (toDate "2006-01-02 MST" "2001-02-03 UTC"))
        list (toToml "a") (toToml 1) (toToml (list 1 2)) (toToml (list dict)) (toToml dict)
        toToml .Values.toml | fromToml | toJson
        fromToml "a = 0x1_f\nb = 1_0.5\nc = 'x'\nd.e = [{f = 1}]\n[[g]]\nh = inf" | printf "%#v"
        fromToml "a = 2001-02-03T04:05:06Z" | toYaml
        hasKey (fromToml "a = ") "Error"
        fromToml ""
        "#,
    );
}

#[test]
fn what_helm_refuses_is_refused() {
    let table = r#"
        required "m" .Values.zz
        required "m" .Values.empty
        fail "m"
        include "absent" .
        include 1 .
        tpl "{{" .
        tpl .Values.zz .
        list (tpl `{{ define "late" }}{{ end }}` .) (include "late" .)
        env "HOME"
        expandenv "$HOME"
        toToml .Values.zz
        .Chart.name
        .Capabilities.Absent
        .Values.Table "big"
        .Values.PathValue "nested"
        .Files.Get 1
        set .Chart.Annotations "a" "b"
        semverCompare "*" .Capabilities.KubeVersion
    "#;
    let mut fixture = fixture();
    for line in table.trim().lines() {
        fixture = fixture.file("templates/it.yaml", format!("# {{{{ {line} }}}}"));
        assert_eq!(fixture.agrees(&[]), None, "{line}");
    }
}

#[test]
fn a_template_on_its_own_has_sprig_and_the_environment() {
    let expanded = helm_chart::expand_template(r#"{{ env "CARGO_PKG_NAME" | upper }} {{ .Values.x }}"#);
    assert_eq!(expanded.unwrap(), "HELM-CHART <no value>");
    assert!(helm_chart::expand_template("{{ toYaml 1 }}").unwrap_err().to_string().contains("not defined"));
}
