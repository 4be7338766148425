//! `patches` and `images` give the objects that the real `kustomize` gives.

use helm_chart::yaml;
use serde_json::{Value, json};

use crate::scaffold::Project;
use crate::support::Cmd;

const OBJECTS: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop-web, labels: {tier: web}, annotations: {owner: a}, finalizers: [example.com/a]}
spec:
  replicas: 1
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}
  template:
    spec:
      initContainers: [{name: first, image: "busybox:1"}, {name: second, image: "example.com:5000/tool@sha256:ab"}]
      containers:
      - name: web
        image: nginx:1
        args: [a, b]
        env: [{name: A, value: a}, {name: B, value: b}]
        ports: [{containerPort: 80, protocol: TCP}, {containerPort: 53, protocol: UDP}]
        volumeMounts: [{name: data, mountPath: /data}]
      - {name: side, image: nginx-exporter}
      volumes: [{name: data, emptyDir: {}}]
      tolerations: [{key: a}]
      imagePullSecrets: [{name: a}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: shop-job, labels: {tier: job}}
spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: a, image: nginx}, {name: b, image: busybox}]}}}}}
---
apiVersion: v1
kind: Service
metadata: {name: shop-web, namespace: other}
spec: {ports: [{name: http, port: 80, protocol: TCP}], selector: {a: b}}
---
apiVersion: example.com/v1
kind: Db
metadata: {name: db}
spec: {users: [{name: a, role: r}], settings: {a: 1, b: 2}, containers: [{name: a, image: nginx}]}
"#;

/// Each is a target and a strategic merge patch. `POD` stands for the keys that lead to a Deployment's Pod spec.
const MERGES: &[(&str, &str)] = &[
    ("{kind: Deployment}", "spec: {replicas: 3, strategy: null}"),
    ("{kind: Deployment}", "spec: {strategy: {$patch: replace, type: Recreate}}"),
    ("{kind: Deployment}", "spec: {strategy: {rollingUpdate: {$patch: delete}}}"),
    ("{kind: Deployment}", "metadata: {labels: {tier: other, new: x}, finalizers: [example.com/b]}"),
    ("{kind: Deployment}", "POD {containers: [{name: side, workingDir: /srv}]}"),
    ("{kind: Deployment}", "POD {containers: [{name: new, image: c}], initContainers: [{name: third, image: c}]}"),
    ("{kind: Deployment}", "POD {containers: [{name: side, $patch: delete}]}"),
    ("{kind: Deployment}", "POD {containers: [{$patch: replace}, {name: only, image: c}]}"),
    (
        "{kind: Deployment}",
        "POD {containers: [{name: web, args: [c], env: [{name: B, value: c}, {name: C, value: c}]}]}",
    ),
    ("{kind: Deployment}", "POD {containers: [{name: web, env: [{name: A, $patch: delete}]}]}"),
    ("{kind: Deployment}", "POD {containers: [{name: web, ports: [{containerPort: 53, protocol: UDP, name: dns}]}]}"),
    ("{kind: Deployment}", "POD {containers: [{name: web, volumeMounts: [{name: data, mountPath: /other}]}]}"),
    ("{kind: Deployment}", "POD {volumes: [{name: data, emptyDir: null, secret: {secretName: a}}]}"),
    ("{kind: Deployment}", "POD {tolerations: [{key: b}], imagePullSecrets: [{name: b}]}"),
    ("{kind: CronJob}", "spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: b, tty: true}]}}}}}"),
    ("{kind: Service}", "spec: {ports: [{port: 443, protocol: TCP, name: tls}], selector: {c: d}}"),
    ("{kind: Service}", "$patch: delete"),
    ("{kind: Db}", "spec: {users: [{name: b}], settings: {a: null, c: 3}, containers: [{name: b}]}"),
    ("{name: 'shop-.*'}", "metadata: {annotations: {found: 'yes'}}"),
    ("{name: shop}", "metadata: {annotations: {found: 'yes'}}"),
    ("{group: apps, version: v1}", "metadata: {annotations: {found: 'yes'}}"),
    ("{kind: Service|Db}", "metadata: {annotations: {found: 'yes'}}"),
    ("{namespace: other}", "metadata: {annotations: {found: 'yes'}}"),
    ("{labelSelector: 'tier in (web, db)'}", "metadata: {annotations: {found: 'yes'}}"),
    ("{labelSelector: 'tier!=web'}", "metadata: {annotations: {found: 'yes'}}"),
    ("{annotationSelector: owner=a}", "metadata: {annotations: {found: 'yes'}}"),
];

/// Each is a JSON Patch for the Deployment.
const OPERATIONS: &[&str] = &[
    "[{op: add, path: /spec/template/spec/containers/0/args/-, value: c}]",
    "[{op: add, path: /spec/template/spec/containers/0/args/0, value: c}, {op: remove, path: /spec/strategy}]",
    "[{op: add, path: /metadata/annotations/example.com~1a, value: b}]",
    "[{op: replace, path: /spec/replicas, value: 2}, {op: replace, path: /spec/paused, value: true}]",
    "[{op: copy, from: /metadata/labels, path: /spec/a}, {op: move, from: /spec/a, path: /spec/b}]",
    "[{op: test, path: /spec/replicas, value: 1}, {op: remove, path: /spec/replicas}]",
    "[{op: test, path: /spec/replicas, value: 2}]",
    "[{op: remove, path: /spec/absent}]",
    "[{op: add, path: /spec/absent/a, value: 1}]",
];

const IMAGES: &[&str] = &[
    "{name: nginx, newTag: '2'}",
    "{name: nginx, newName: example.com/nginx}",
    "{name: busybox, digest: 'sha256:cd'}",
    "{name: busybox, newName: other, newTag: '2', digest: 'sha256:cd'}",
    "{name: 'example.com:5000/tool', newTag: '2'}",
];

/// The objects by kind, or `None` if the command fails.
fn objects(command: Cmd) -> Option<Vec<Value>> {
    let printed = command.output();
    let mut objects = yaml::documents(&printed.stdout).unwrap();
    objects.retain(Value::is_object);
    objects.sort_by_key(|object| object["kind"].to_string());
    (printed.code == Some(0)).then_some(objects)
}

#[test]
fn patches_and_images_give_what_kustomize_gives() {
    let project = Project::empty("patched");
    project.write_chart("app", &[("templates/all.yaml", OBJECTS)]);
    project.write("all.yaml", OBJECTS);
    project.write("app.yaml", "{apiVersion: example.com/v1, kind: App, metadata: {name: a}}");
    let parse = |text: &str| yaml::parse(text).unwrap();
    let merges = MERGES.iter().map(|(target, patch)| {
        let mut patch = parse(&patch.replace("POD", "spec:\n  template:\n    spec:"));
        // kustomize demands a kind and a name, and then ignores them.
        patch["kind"] = "Any".into();
        patch["metadata"]["name"] = "any".into();
        json!({"patches": [{"target": parse(target), "patch": yaml::to_string(&patch)}]})
    });
    let operations = OPERATIONS
        .iter()
        .map(|patch| json!({"patches": [{"target": {"kind": "Deployment"}, "patch": yaml::to_string(&parse(patch))}]}));
    let untargeted = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: shop-web}\nspec: {replicas: 2}\n";
    let images = IMAGES.iter().map(|image| json!({"images": [parse(image)]}));

    let mut failures = 0;
    for keys in merges.chain(operations).chain(images).chain([json!({"patches": [{"patch": untargeted}]})]) {
        let with = |mut base: Value| {
            base.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
            base
        };
        let watch = with(json!({"group": "example.com", "version": "v1", "kind": "App", "chart": "../app"}));
        project.write("watches.yaml", &json!([watch]).to_string());
        project.write("kustomization.yaml", &with(json!({"resources": ["all.yaml"]})).to_string());
        let expected = objects(Cmd::new("kustomize").arg("build").dir(&project.dir));
        failures += usize::from(expected.is_none());
        let ours = objects(project.command("render -f app.yaml"));
        let differing = ours.iter().flatten().zip(expected.iter().flatten()).find(|(ours, theirs)| ours != theirs);
        assert!(ours == expected, "{keys}\nours and kustomize's: {}", json!(differing));
    }
    assert_eq!(failures, 3, "only the last three JSON Patches fail");
}
