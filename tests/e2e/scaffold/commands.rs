//! `check`, `render`, `diff` and `completion`.

use serde_json::{Value, json};

use super::Project;
use crate::support::{Cluster, Cmd, helm_operator};

#[test]
fn render_prints_what_helm_does_for_the_merged_values() {
    let project = Project::init("render", "--group demo --version v1 --kind Web");
    let layers = "  values: {service: {port: 81}}\n  overrideValues: {image.tag: $TAG}\n  allow: [values-from]\n";
    project.replace("watches.yaml", "# +kubebuilder", &format!("{layers}# +kubebuilder"));
    let resource = "apiVersion: demo.render.test/v1\nkind: Web\n\
        metadata: {name: a, namespace: shop, annotations: {helm-operator.rs/values-from: secret/s}}\n\
        spec: {replicaCount: 2, image: {tag: lost}, service: {port: 1}, livenessProbe: null}\n";
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {values.yaml: 'containerPort: 8080'}}";
    project.write("../resource.yaml", resource);
    let render = |words: &str| project.command(&format!("render -f ../resource.yaml {words}")).env("TAG", "v9");

    let sets = "replicaCount=2,image.tag=v9,service.port=81,containerPort=8080,livenessProbe=null";
    let by_helm = project.helm(&format!("template a helm-charts/web -n shop --set {sets}")).run();
    assert_eq!(render("-f -").stdin(secret).run(), by_helm);
    assert!(render("").fails().contains("pass it with -f"));

    let values = render("-f - --values").stdin(secret).run();
    let lines: Vec<_> = values.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for line in [
        "pullPolicy: IfNotPresent # chart",
        "containerPort: 8080 # values-from",
        "replicaCount: 2 # spec",
        "# livenessProbe is removed # spec",
        "port: 81 # values",
        "tag: v9 # overrideValues",
    ] {
        assert!(lines.iter().any(|printed| printed == line), "{line} is not in:\n{values}");
    }

    project.replace("watches.yaml", "  allow:", "  policy: {namespaces: [other]}\n  allow:");
    assert!(render("-f -").stdin(secret).fails().contains("policy.namespaces"));
    assert!(project.command("render -f config/rbac").fails().contains("Web (demo.render.test/v1)"));
}

const VAULT: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: vault}
stringData: {password: {{ quote .Values.password }}, salt: {{ randAlphaNum 16 | quote }}, user: administrator}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {url: "db://{{ .Values.password }}@host", size: {{ quote .Values.size }}}
{{- if .Values.extra }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: extra}
{{- end }}
"#;

#[test]
fn diff_shows_what_the_operator_then_does_and_no_secret() {
    let project = Project::init("diff", "");
    project.write_chart("vault", &[("templates/all.yaml", VAULT)]);
    project.command("create api --helm-chart ../vault").run();
    let cluster = Cluster::shared();
    project.make("install").env("KUBECONFIG", cluster.kubeconfig()).run();
    let namespace = cluster.namespace("diff");
    let resource = |spec: &Value| json!({"apiVersion": "charts.diff.test/v1alpha1", "kind": "Vault", "metadata": {"name": "a"}, "spec": spec});
    let diff = |spec: &Value, code| {
        let command =
            project.command(&format!("diff -f - -n {}", namespace.name)).env("KUBECONFIG", cluster.kubeconfig());
        let finished = command.stdin(resource(spec).to_string()).output();
        let printed = finished.stdout + &finished.stderr;
        assert_eq!(finished.code, Some(code), "{printed}");
        // The last two are base64.
        assert!(
            ["old-secret", "new-secret", "b2xkLXNlY3JldA", "bmV3LXNlY3JldA"].iter().all(|it| !printed.contains(it)),
            "{printed}"
        );
        printed
    };
    let deploy = |spec: &Value| {
        let _operator = namespace.operator().dir(&project.dir).spawn();
        namespace.apply(resource(spec));
        namespace.wait_until("vault/a", "is ready", |vault| {
            let ready = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
            vault["status"]["observedGeneration"] == vault["metadata"]["generation"]
                && vault["status"]["conditions"].as_array().is_some_and(|all| all.iter().any(ready))
        });
    };

    let first = json!({"password": "old-secret", "size": 1, "extra": true});
    assert_eq!(diff(&first, 1).matches("--- /dev/null").count(), 3);
    deploy(&first);
    assert_eq!(diff(&first, 0), "");

    namespace.patch("configmap/settings", json!({"data": {"size": "9", "theirs": "stays"}}));
    let drift = diff(&first, 1);
    assert!(drift.contains("-  size: \"9\"\n+  size: \"1\"\n   theirs: stays"), "{drift}");
    assert!(!drift.contains("Secret"), "{drift}");

    let second = json!({"password": "new-secret", "size": 2});
    let upgrade = diff(&second, 1);
    for part in ["-  password: '*** (before)'", "+  password: '*** (after)'", "   user: '***'", "extra\n+++ /dev/null"]
    {
        assert!(upgrade.contains(part), "{part} is not in:\n{upgrade}");
    }
    deploy(&second);
    assert_eq!(diff(&second, 0), "");

    namespace.kubectl("create serviceaccount extra").run();
    assert!(diff(&first, 2).contains("invalid ownership metadata"));
    assert_eq!(project.command("diff -f config/samples").output().code, Some(2), "no cluster is in reach");
    assert_eq!(project.command("diff --no-such-flag").output().code, Some(2));
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = helm_operator().words("completion bash").run();
    let complete = "COMP_WORDS=(helm-operator create api --helm-chart-r) COMP_CWORD=3\n\
        \"$(complete -p helm-operator | sed 's/.*-F \\([^ ]*\\).*/\\1/')\" helm-operator --helm-chart-r api\n\
        echo \"${COMPREPLY[@]}\"";
    assert_eq!(Cmd::new("bash").stdin(script + complete).run(), "--helm-chart-repo\n");
}
