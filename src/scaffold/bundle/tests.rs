use super::*;

const BASE: &str = "
kind: ClusterServiceVersion
metadata: {name: shop.v0.0.0}
spec: {relatedImages: [{name: web, image: base/web}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: manager, namespace: ours}
spec:
  template:
    spec:
      serviceAccountName: manager
      initContainers: [{name: init, image: init}]
      volumes: [{name: tmp, emptyDir: {}}, {name: charts, image: {reference: charts}}]
      containers:
      - {name: proxy, image: proxy}
      - name: manager
        image: shop
        env:
        - {name: RELATED_IMAGE_WEB, value: web}
        - {name: RELATED_IMAGE_BUSY_BOX, value: busybox}
        - {name: RELATED_IMAGE_SAME, value: web}
        - {name: RELATED_IMAGE_UNSET}
        - {name: OTHER, value: other}
";

struct Built {
    csv: Value,
    objects: Vec<Value>,
    notes: String,
}

fn release(replaces: Option<&str>) -> Release<'_> {
    Release { version: "1.2.0", image: None, replaces, channels: "stable", default_channel: None }
}

fn build(base: &str, extra: &[Value]) -> Built {
    let mut notes = Vec::new();
    let files =
        bundle([&yaml::documents(base).unwrap(), extra].concat(), &release(None), &Earlier::default(), &mut notes)
            .unwrap();
    let manifests = files.iter().filter(|(path, _)| path.starts_with(MANIFESTS));
    let mut objects: Vec<_> = manifests.map(|(_, content)| yaml::parse(content).unwrap()).collect();
    let csv = take(&mut objects, |object| kind(object) == "ClusterServiceVersion").remove(0);
    Built { csv, objects, notes: notes.join("\n") }
}

fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

fn role(name: &str) -> Value {
    let mut role = object("rbac.authorization.k8s.io/v1", "ClusterRole", name);
    role["rules"] = json!([{"resources": [name]}]);
    role
}

/// Each subject is `NAMESPACE/ACCOUNT`, or the name of a group.
fn binding(kind: &str, role: &str, subjects: &[&str]) -> Value {
    let subject = |text: &&str| match text.split_once('/') {
        Some(("", name)) => json!({"kind": "ServiceAccount", "name": name}),
        Some((namespace, name)) => json!({"kind": "ServiceAccount", "name": name, "namespace": namespace}),
        None => json!({"kind": "Group", "name": text}),
    };
    let mut binding = object("rbac.authorization.k8s.io/v1", kind, &format!("{role}-binding"));
    binding["roleRef"] = json!({"kind": "ClusterRole", "name": role});
    binding["subjects"] = subjects.iter().map(subject).collect();
    binding
}

#[test]
fn every_image_is_listed_once_under_a_name_of_its_own() {
    let built = build(BASE, &[]);
    let listed = items(&built.csv["spec"]["relatedImages"]).iter();
    let listed: Vec<_> = listed.map(|it| format!("{}={}", text(&it["name"]), text(&it["image"]))).collect();
    assert_eq!(
        listed,
        ["web=base/web", "proxy=proxy", "manager=shop", "web-2=web", "busy-box=busybox", "init=init", "charts=charts"]
    );
    assert_eq!(built.csv["metadata"]["annotations"]["containerImage"], "shop");
    assert_eq!(built.notes, "");

    let from_secret = build(&BASE.replace("value: busybox", "valueFrom: {secretKeyRef: {}}"), &[]);
    assert!(from_secret.notes.contains("lacks RELATED_IMAGE_BUSY_BOX"), "{}", from_secret.notes);
}

#[test]
fn every_subject_keeps_its_rights() {
    let cluster = |role, subjects| binding("ClusterRoleBinding", role, subjects);
    let account = |name| object("v1", "ServiceAccount", name);
    let mut lending = role("a");
    lending["metadata"]["labels"] = json!({"rbac.authorization.k8s.io/aggregate-to-view": "true"});
    let mut gathering = role("a");
    gathering["aggregationRule"] = json!({"clusterRoleSelectors": []});
    let mut with_login = account("manager");
    with_login["imagePullSecrets"] = json!([{"name": "registry"}]);

    // The objects, the accounts in `clusterPermissions`, the objects that stay, and the warning.
    let cases = [
        (vec![role("a"), cluster("a", &["ours/manager"])], &["manager"][..], vec![], ""),
        (
            vec![role("a"), cluster("a", &["ours/manager", "admins", "theirs/manager"])],
            &["manager"],
            vec![cluster("a", &["admins", "theirs/manager"]), role("a")],
            "",
        ),
        (
            vec![role("a"), account("helper"), cluster("a", &["ours/manager", "ours/helper"])],
            &["helper", "manager"],
            vec![],
            "",
        ),
        (
            vec![role("a"), cluster("a", &["ours/manager"]), binding("RoleBinding", "a", &["admins"])],
            &["manager"],
            vec![binding("RoleBinding", "a", &["admins"]), role("a")],
            "",
        ),
        (vec![lending.clone(), cluster("a", &["ours/manager"])], &["manager"], vec![lending], ""),
        (
            vec![gathering.clone(), cluster("a", &["ours/manager"])],
            &[],
            vec![cluster("a", &["ours/manager"]), gathering],
            "only if OLM installs the operator into ours",
        ),
        (
            vec![binding("RoleBinding", "view", &["ours/manager", "theirs/reader"])],
            &[],
            vec![binding("RoleBinding", "view", &["/manager", "theirs/reader"])],
            "",
        ),
        (vec![role("a"), account("idle")], &[], vec![role("a"), account("idle")], ""),
        (vec![role("a"), with_login, cluster("a", &["ours/manager"])], &["manager"], vec![], "its imagePullSecrets"),
    ];
    for (objects, accounts, staying, warning) in cases {
        let built = build(BASE, &objects);
        let granted = accounts.iter().map(|name| json!({"serviceAccountName": name, "rules": role("a")["rules"]}));
        assert_eq!(
            built.csv["spec"]["install"]["spec"]["clusterPermissions"],
            granted.collect::<Value>(),
            "{objects:?}"
        );
        assert_eq!(built.objects, staying, "{objects:?}");
        assert!(built.notes.contains(warning) && built.notes.is_empty() == warning.is_empty(), "{}", built.notes);
    }
}

#[test]
fn olm_is_asked_to_create_an_account_that_has_no_role() {
    let built = build(BASE, &[object("v1", "ServiceAccount", "manager")]);
    let permissions = &built.csv["spec"]["install"]["spec"]["permissions"];
    assert_eq!(*permissions, json!([{"serviceAccountName": "manager", "rules": []}]));
    assert!(built.objects.is_empty());
}

#[test]
fn a_kind_that_olm_refuses_is_left_out_with_a_warning() {
    for (api_version, kind, is_kept, warning) in [
        ("v1", "Service", true, ""),
        ("policy/v1", "PodDisruptionBudget", true, ""),
        ("networking.k8s.io/v1", "NetworkPolicy", true, "Older versions of OLM refuse"),
        ("serving.knative.dev/v1", "Service", false, "leaves out the Service x"),
        ("monitoring.coreos.com/v1", "PodMonitor", false, "leaves out the PodMonitor x"),
        ("cert-manager.io/v1", "Certificate", false, "leaves out the Certificate x"),
    ] {
        let built = build(BASE, &[object(api_version, kind, "x")]);
        assert_eq!(built.objects.len(), usize::from(is_kept), "{kind}");
        assert!(built.notes.contains(warning) && built.notes.is_empty() == warning.is_empty(), "{}", built.notes);
    }
}

#[test]
fn replaces_takes_an_earlier_version_in_any_spelling() {
    for (given, expected) in [
        ("1.1.0", "shop.v1.1.0"),
        ("v1.1.0", "shop.v1.1.0"),
        ("shop.v1.1.0", "shop.v1.1.0"),
        ("1.2.0-RC.1", "shop.v1.2.0-rc.1"),
        ("1.2.0+7", "shop.v1.2.0-7"),
        ("1.2.0", "must be an earlier version"),
        ("1.10.0", "must be an earlier version"),
        ("1.1", "semantic version"),
        ("other.v1.1.0", "semantic version"),
    ] {
        let outcome = replaced_name("shop", given, "1.2.0").unwrap_or_else(|error| error.to_string());
        assert!(outcome.contains(expected), "{given}: {outcome}");
    }
}
