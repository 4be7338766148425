//! The flags of `template`, against those of `helm template`. The `helm-chart` crate tests the rendering itself.

use std::fs;

use tempfile::TempDir;

use crate::support::{Cmd, helm_operator};

const FACTS: &str = r#"kind: ConfigMap
data:
  values: {{ toJson .Values | quote }}
  release: {{ .Release.Name }} in {{ .Release.Namespace }}
  cluster: {{ .Capabilities.KubeVersion }} {{ .Capabilities.APIVersions.Has "example.com/v1" }}
"#;

fn project() -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in [
        ("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}"),
        ("chart/crds/thing.yaml", "kind: CustomResourceDefinition\n"),
        ("chart/templates/facts.yaml", FACTS),
        ("chart/templates/hook.yaml", "kind: Job\nmetadata: {annotations: {helm.sh/hook: pre-install}}"),
        ("needy/Chart.yaml", "{apiVersion: v2, name: needy, version: 1.0.0, dependencies: [{name: db}]}"),
        ("one.yaml", "{a: one, b: one, c: one, d: {x: 1}}"),
        ("two.yaml", "{a: two, d: {z: 2}}"),
        ("bad.yaml", "a: 1\nb: c: d\n"),
    ] {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

#[test]
fn every_flag_does_what_it_does_in_helm() {
    let folder = project();
    for flags in [
        "-n shop --api-versions a/v1,example.com/v1",
        "--set-string c=3 --set b=2,c=2 --set-json a=[1],b=1 -f one.yaml",
        "-f one.yaml,two.yaml -f -",
        "--include-crds --no-hooks",
        "--include-crds --show-only templates/hook.yaml -s crds/*",
    ] {
        let run = |program: Cmd| {
            let program = program.words("template web chart --kube-version 1.30.2").words(flags);
            program.dir(folder.path()).stdin("b: piped").run()
        };
        assert_eq!(run(helm_operator()), run(Cmd::new("helm").env("KUBECONFIG", "/dev/null")), "{flags}");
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
