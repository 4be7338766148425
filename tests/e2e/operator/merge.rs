//! The merge on a real API server, beside `helm upgrade` doing the same.

use serde_json::{Value, json};

use crate::support::TestEnv;
use crate::support::templates::{DEPLOYMENT, MESSAGE, hook_pod};

/// The chart is whatever object the values hold, with the release's name.
const ANY: &str = r#"{{ $object := fromJson .Values.object }}{{ $_ := set $object.metadata "name" .Release.Name }}{{ toJson $object }}"#;

struct Case {
    name: &'static str,
    old: Value,
    /// A strategic merge patch by a third party, between the install and the upgrade.
    theirs: Value,
    new: Value,
    /// The part to compare.
    pointer: &'static str,
    /// The right result, where Helm's is wrong.
    instead: Option<Value>,
}

fn deployment(container: Value, more: Value) -> Value {
    let mut containers = json!([{"name": "c", "image": "i"}]);
    containers[0].as_object_mut().unwrap().extend(container.as_object().unwrap().clone());
    let template = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": containers}});
    let mut spec = json!({"replicas": 0, "selector": {"matchLabels": {"a": "b"}}, "template": template});
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {}, "spec": spec})
}

fn env_vars(pairs: &[(&str, &str)]) -> Value {
    pairs.iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
}

fn cases() -> Vec<Case> {
    let case = |name, old, new, pointer| Case { name, old, theirs: json!({}), new, pointer, instead: None };
    let with = |container| deployment(container, json!({}));
    let core = |kind, field: &str, content| json!({"apiVersion": "v1", "kind": kind, "metadata": {}, field: content});
    let ports = |ports| core("Service", "spec", json!({"ports": ports}));
    let tcp = json!({"name": "tcp", "port": 53});
    let udp = json!({"name": "udp", "port": 53, "protocol": "UDP"});
    let stored = |name, protocol| json!({"name": name, "port": 53, "protocol": protocol, "targetPort": 53});
    let sidecar =
        json!({"containers": [{"name": "c", "env": env_vars(&[("THEIRS", "1")])}, {"name": "sidecar", "image": "s"}]});
    let probed = json!({"env": env_vars(&[("A", "1"), ("B", "1")]), "args": ["a", "b"], "livenessProbe": {"tcpSocket": {"port": 1}}});
    let envs = "/spec/template/spec/containers/0/env";
    vec![
        Case {
            theirs: json!({"spec": {"minReadySeconds": 7, "template": {"spec": sidecar}}}),
            ..case("others", with(probed), with(json!({"env": env_vars(&[("B", "2")]), "args": ["b"]})), "/spec")
        },
        Case {
            theirs: json!({"data": {"theirs": "1", "a": "edited"}}),
            ..case(
                "keys",
                core("ConfigMap", "data", json!({"a": "1", "b": "1"})),
                core("ConfigMap", "data", json!({"a": "1", "c": "1"})),
                "/data",
            )
        },
        case(
            "nulls",
            with(json!({"args": ["a"], "env": null})),
            deployment(json!({"args": null, "resources": null}), json!({"strategy": null})),
            "/spec",
        ),
        case("unknown", with(json!({"typo": 1})), with(json!({"typo": 2, "image": "j"})), "/spec"),
        case(
            "quantities",
            with(json!({"resources": {"limits": {"cpu": "1000m"}}})),
            with(json!({"resources": {"limits": {"cpu": 0.5}}})),
            "/spec",
        ),
        case("recreate", with(json!({})), deployment(json!({}), json!({"strategy": {"type": "Recreate"}})), "/spec"),
        Case {
            instead: Some(env_vars(&[("A", "2")])),
            ..case(
                "duplicates",
                with(json!({"env": env_vars(&[("A", "1"), ("A", "2")])})),
                with(json!({"env": env_vars(&[("A", "2")])})),
                envs,
            )
        },
        Case {
            instead: Some(json!([stored("tcp", "TCP"), stored("udp", "UDP")])),
            ..case("protocols", ports(json!([tcp])), ports(json!([tcp, udp])), "/spec/ports")
        },
        Case {
            instead: Some(json!({"a": "Mg=="})),
            ..case(
                "string-data",
                core("Secret", "stringData", json!({"a": "1", "b": "1"})),
                core("Secret", "stringData", json!({"a": "2"})),
                "/data",
            )
        },
    ]
}

#[test]
fn upgrades_agree_with_helm_except_where_it_is_wrong() {
    let env = TestEnv::new("merge", &[ANY]);
    env.grant("*", "deployments configmaps services");
    let by_helm = env.cluster.namespace("merge-helm");
    let _operator = env.start_operator();
    for Case { name, old, theirs, new, pointer, instead } in cases() {
        let object = format!("{}/{name}", old["kind"].as_str().unwrap());
        let values = |object: &Value| json!({"object": object.to_string()});
        let helm = |object: &Value| {
            by_helm
                .helm("upgrade --install --disable-openapi-validation -f -")
                .arg(name)
                .arg(env.dir().join("chart"))
                .stdin(values(object).to_string())
                .run();
        };
        // The release is suspended, so that the third party's change is still there when the upgrade comes.
        env.apply_resource(name, values(&old), &[]);
        env.wait_for_synced(name);
        env.apply_resource(name, values(&new), &[("suspend", "true")]);
        env.wait_for_not_ready(name, "Suspended", "suspend");
        env.kubectl("patch").args([&object, "-p", &theirs.to_string()]).run();
        env.apply_resource(name, values(&new), &[]);
        env.wait_for_synced(name);
        let expected = instead.unwrap_or_else(|| {
            helm(&old);
            by_helm.kubectl("patch").args([&object, "-p", &theirs.to_string()]).run();
            helm(&new);
            by_helm.get(&object).unwrap().pointer(pointer).unwrap().clone()
        });
        assert_eq!(env.get(&object).unwrap().pointer(pointer), Some(&expected), "{name}");

        let writes =
            || env.requests().iter().filter(|request| request.verb == "patch" && request.resource != "apps").count();
        let before = writes();
        env.force_reconcile(name);
        assert_eq!(writes(), before, "{name} was written though nothing had changed");
    }
}

#[test]
fn upgrade_force_replaces_the_object() {
    let env = TestEnv::new("force", &[MESSAGE]);
    let _operator = env.start_operator();
    env.deploy(json!({"message": "one"}));
    env.patch("configmap/x", json!({"data": {"theirs": "lost"}}));
    env.apply_resource("x", json!({"message": "two"}), &[("helm.sdk.operatorframework.io/upgrade-force", "true")]);
    env.wait_for_synced("x");
    assert_eq!(env.config_map_data("x"), json!({"message": "two"}));
}

#[test]
fn an_install_sends_and_records_what_helm_does() {
    let deployment = format!("{DEPLOYMENT}      securityContext: {{runAsUser: {{{{ .Values.user }}}} }}\n");
    let list = "apiVersion: v1\nkind: ConfigMapList\nitems: [{metadata: {name: item}, data: {a: b}}]\n";
    let job = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: j, annotations: {helm.sh/hook: pre-install}}\nspec:\n  \
        completions: 0.0\n  template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}\n";
    let test = hook_pod("test", "test", ", helm.sh/hook-output-log-policy: 'Hook-Failed, hook-succeeded'");
    let env = TestEnv::new("sent", &[&deployment, list, job, &test]);
    env.grant("*", "configmaps");
    env.write("chart/values.yaml", "user: 1000680000\n");
    let by_helm = env.cluster.namespace("sent-helm");
    by_helm.helm("install x").arg(env.dir().join("chart")).run();
    let _operator = env.start_operator();
    env.deploy(json!({}));

    for (object, pointer) in [("deployment/x", "/spec"), ("configmap/item", "/data"), ("job/j", "/spec/completions")] {
        let [ours, helms] = [&*env, &by_helm].map(|namespace| namespace.get(object).unwrap());
        assert_eq!(ours.pointer(pointer).unwrap(), helms.pointer(pointer).unwrap(), "{object}");
    }
    let [ours, helms] = [&*env, &by_helm].map(|namespace| namespace.helm("status x -o json").json());
    let policies = "/hooks/0/output_log_policies";
    assert_eq!(ours.pointer(policies).unwrap(), helms.pointer(policies).unwrap());
}

#[test]
fn a_removed_service_account_leaves_the_pod_template() {
    let account = "      {{ with .Values.account }}serviceAccountName: {{ . }}{{ end }}\n";
    let env = TestEnv::new("account", &[&format!("{DEPLOYMENT}{account}")]);
    let _operator = env.start_operator();
    env.deploy(json!({"account": "own"}));
    env.deploy(json!({}));
    let pod = env.get("deployment/x").unwrap()["spec"]["template"]["spec"].take();
    assert_eq!([&pod["serviceAccountName"], &pod["serviceAccount"]], [&Value::Null; 2]);
}

#[test]
fn a_null_in_a_custom_resource_survives_an_upgrade() {
    let widget = "apiVersion: '{{ .Release.Namespace }}.example.com/v1'\nkind: Widget\n\
        metadata: {name: x}\nspec: {{ .Values.widget }}\n";
    let env = TestEnv::new("nulls", &[widget]);
    env.install_crd("Widget", "Namespaced");
    let _operator = env.start_operator();
    let specs = [
        json!({"limit": 1, "gone": null, "sources": [{"values": {"limit": null}}]}),
        json!({"limit": null, "added": null, "sources": [{"name": "b", "values": {"limit": null}}]}),
    ];
    for spec in specs {
        env.deploy(json!({"widget": spec.to_string()}));
        assert_eq!(env.get(&env.resource("Widget/x")).unwrap()["spec"], spec);
    }
}
