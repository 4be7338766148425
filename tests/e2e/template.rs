//! The flags of `template`, against those of `helm template`. The `helm-chart` crate tests the rendering itself.

use std::collections::BTreeSet;
use std::fs;

use tempfile::TempDir;

use crate::support::{Cmd, helm_operator};

const FACTS: &str = r#"kind: ConfigMap
data:
  values: {{ toJson .Values | quote }}
  release: {{ .Release.Name }} in {{ .Release.Namespace }}, {{ .Release.IsInstall }} {{ .Release.IsUpgrade }}
  cluster: {{ .Capabilities.KubeVersion }} {{ .Capabilities.APIVersions.Has "example.com/v1" }}
{{ .Values.text }}
"#;

fn project() -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in [
        ("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}"),
        ("chart/crds/thing.yaml", "kind: CustomResourceDefinition\n"),
        ("chart/templates/facts.yaml", FACTS),
        ("chart/templates/hook.yaml", "kind: Job\nmetadata: {annotations: {helm.sh/hook: pre-install}}"),
        ("chart/templates/test.yaml", "kind: Pod\nmetadata: {annotations: {helm.sh/hook: test}}"),
        ("chart/values.schema.json", r#"{"properties": {"port": {"type": "integer"}}}"#),
        ("needy/Chart.yaml", "{apiVersion: v2, name: needy, version: 1.0.0, dependencies: [{name: db}]}"),
        ("one.yaml", "{a: one, b: one, c: one, d: {x: 1}}"),
        ("two.yaml", "{a: two, d: {z: 2}}"),
        ("documents.yaml", "a: first\n---\nb: second\n"),
        ("bad.yaml", "a: 1\nb: c: d\n"),
    ] {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

/// Each version of Helm, as its program and as the value of `--helm-version`.
const HELMS: [(&str, &str); 2] = [("helm", "3"), ("helm4", "4")];

fn template(program: Cmd, folder: &TempDir, arguments: &str) -> Cmd {
    let program = program.env("KUBECONFIG", "/dev/null").words("template --kube-version 1.30.2-gke.1");
    program.words(arguments).dir(folder.path()).stdin("b: piped")
}

#[test]
fn every_flag_does_what_it_does_in_helm() {
    let folder = project();
    for arguments in [
        "chart",
        "web chart -n shop --api-versions a/v1,example.com/v1",
        "web chart --set-string c=3 --set b=2,c=2 --set-json a=[1],b=1 -f one.yaml",
        "web chart --set-literal a.b=x,y={z} --set-file c=two.yaml,d[0]=one.yaml --set c=1,a.b=1",
        "web --set-json {\"a\":1} chart",
        "web chart -f one.yaml,two.yaml -f - -f documents.yaml",
        "web chart --include-crds --no-hooks",
        "web chart --include-crds --show-only templates/hook.yaml -s crds/*",
        "web chart --is-upgrade --skip-tests",
        "web chart --is-upgrade=true --skip-tests --skip-tests=false -n one -n two",
        "web chart --set port=http",
        "web chart --set port=http --skip-schema-validation",
        "web chart --set-literal text=[",
    ] {
        for (helm, version) in HELMS {
            let ours = template(helm_operator(), &folder, arguments).args(["--helm-version", version]).output();
            let theirs = template(Cmd::new(helm), &folder, arguments).output();
            assert_eq!((ours.code, ours.stdout), (theirs.code, theirs.stdout), "{helm} {arguments}: {}", ours.stderr);
        }
    }
}

#[test]
fn debug_prints_the_templates_of_an_invalid_output() {
    let folder = project();
    // Helm prints them in another order each time.
    let templates = |program| {
        let printed = template(program, &folder, "web chart --set-literal text=[ --debug").output();
        (printed.code, BTreeSet::from_iter(printed.stdout.split("---\n").map(|text| text.trim().to_owned())))
    };
    assert_eq!(templates(helm_operator()), templates(Cmd::new("helm")));
}

#[test]
fn an_output_folder_gets_the_files_that_helm_writes() {
    for (helm, version) in HELMS {
        let (ours, theirs) = (project(), project());
        let arguments = "web chart --include-crds --output-dir out";
        let said = template(helm_operator(), &ours, arguments).args(["--helm-version", version]).run();
        assert_eq!(said, template(Cmd::new(helm), &theirs, arguments).run());
        Cmd::new("diff").arg("-r").args([ours.path(), theirs.path()]).run();
    }
}

#[test]
fn a_mistake_is_named() {
    let folder = project();
    for (arguments, complaint) in [
        ("Web chart", "a release's name is a lower-case DNS name"),
        ("web absent", "absent: No such file"),
        ("web needy", "missing in charts/ directory: db"),
        ("web chart -f bad.yaml", ">    2 | b: c: d"),
        ("web chart --set a", "--set a: key \"a\" has no value"),
        ("web chart --kube-version new", "expected a version such as 1.34.3"),
        ("web chart --show-only templates/absent.yaml", "could not find template templates/absent.yaml"),
    ] {
        let stderr = helm_operator().words("template").words(arguments).dir(folder.path()).fails();
        assert!(stderr.contains(complaint), "{arguments}: {stderr}");
    }
}
