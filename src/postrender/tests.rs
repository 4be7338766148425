//! What kustomize has no counterpart for. `tests/e2e/kustomize.rs` compares the rest with the real program.

use serde_json::json;

use super::*;
use crate::testing;

const MAP: &str =
    "---\n# Source: app/templates/map.yaml\n# A comment.\n{apiVersion: v1, kind: ConfigMap, metadata: {name: map}}\n";

fn pod(image: &str) -> String {
    let spec = json!({"containers": [{"name": "c", "image": image, "ports": [{"containerPort": 80}]}]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec});
    format!("---\n# Source: app/templates/pod.yaml\n{pod}\n")
}

fn run(keys: Value, manifest: &str, hooks: &mut Vec<Hook>) -> Result<String, Error> {
    let mut manifest = manifest.to_owned();
    let renderer = testing::watch(keys).post_renderer.clone().unwrap();
    renderer.run(&mut manifest, hooks, "shop", &Share::default())?;
    Ok(manifest)
}

fn patched(patch: Value) -> Result<Value, Error> {
    let manifest = run(json!({"patches": [{"target": {"kind": "Pod"}, "patch": patch}]}), &pod("a"), &mut vec![])?;
    Ok(yaml::parse(&manifest).unwrap())
}

#[test]
fn images_are_replaced_and_then_mirrored() {
    let keys = json!({
        "images": [
            {"name": "nginx:0.9", "image": "example.com/old:1"},
            {"name": "docker.io/library/nginx", "image": "example.com/nginx@sha256:ab"},
            {"name": "redis", "newTag": "7"},
        ],
        "imageMirrors": {
            "docker.io": "mirror.example.com/hub/",
            "docker.io/team": "localhost:5000",
            "example.org": "example.org/cache",
        },
    });
    let cases = [
        ("nginx:1", "example.com/nginx@sha256:ab"),
        ("index.docker.io/library/nginx", "example.com/nginx@sha256:ab"),
        ("nginx:0.9", "example.com/old:1"),
        ("redis:6@sha256:cd", "mirror.example.com/hub/library/redis:7"),
        ("nginx-exporter:1@sha256:cd", "mirror.example.com/hub/library/nginx-exporter:1@sha256:cd"),
        ("team/nginx:1", "localhost:5000/nginx:1"),
        ("teams/nginx", "mirror.example.com/hub/teams/nginx"),
        ("example.org/a", "example.org/cache/a"),
        ("example.org/cache/a", "example.org/cache/a"),
        ("docker.io.example.net/nginx", "docker.io.example.net/nginx"),
        ("localhost:5000/nginx", "localhost:5000/nginx"),
        ("", ""),
    ];
    for (image, expected) in cases {
        let pod = yaml::parse(&run(keys.clone(), &pod(image), &mut vec![]).unwrap()).unwrap();
        assert_eq!(pod["spec"]["containers"][0]["image"], expected, "{image}");
    }
}

#[test]
fn a_document_that_nothing_changes_keeps_its_bytes() {
    let keys = json!({
        "patches": [{"target": {"kind": "ConfigMap"}, "patch": "metadata: {labels: null}"}],
        "imageMirrors": {"docker.io": "mirror.example.com"},
    });
    let invalid = "---\n# Source: app/templates/text.yaml\njust text\n";
    let manifest = run(keys, &format!("{MAP}{}{invalid}", pod("nginx")), &mut vec![]).unwrap();
    let rest = manifest.strip_prefix(MAP).unwrap().strip_suffix(invalid).unwrap();
    assert!(
        rest.starts_with("---\n# Source: app/templates/pod.yaml\n") && rest.contains("mirror.example.com"),
        "{rest}"
    );
}

#[test]
fn a_changed_document_keeps_every_other_value() {
    let data = json!({
        "yes": "no", "octal": "0755", "float": "1e3", "date": "2026-01-01", "empty": "", "null": "~",
        "spaces": " a  b ".repeat(40), "separator": "a\n---\nb\n", "control": "\u{7f}\u{85}\t", "z-breaks": "a\n\n\n",
    });
    let all = [data, json!({"<<": "a"})];
    let document = |data: &Value| {
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "values": data});
        format!("---\n{}\n", map.to_string().replace('\u{7f}', "\\u007f").replace('\u{85}', "\\u0085"))
    };
    let text: String = all.iter().map(document).collect();
    let manifest = run(json!({"commonMetadata": {"labels": {"a": "b"}}}), &text, &mut vec![]).unwrap();
    let objects = manifest::parse_objects(&manifest).unwrap();
    assert_eq!(objects.iter().map(|object| object["values"].clone()).collect::<Vec<_>>(), all);
}

#[test]
fn a_hook_follows_its_patched_annotations() {
    let hook = |name: &str| {
        let metadata = json!({"name": name, "annotations": {"helm.sh/hook": "test"}});
        let manifest = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}).to_string();
        Hook { name: name.into(), kind: "Pod".into(), manifest, ..Hook::default() }
    };
    let annotations = "metadata: {annotations: {helm.sh/hook-weight: 5, helm.sh/hook-delete-policy: hook-succeeded}}";
    let patches =
        json!([{"target": {"name": "a"}, "patch": annotations}, {"target": {"name": "b"}, "patch": "$patch: delete"}]);
    let mut hooks = vec![hook("a"), hook("b"), hook("c")];
    run(json!({"patches": patches}), "", &mut hooks).unwrap();
    assert_eq!((hooks[0].weight, &hooks[0].delete_policies[..]), (5, &["hook-succeeded".to_owned()][..]));
    assert_eq!(hooks[1..], [hook("c")]);
}

#[test]
fn a_patch_that_kustomize_would_silently_skip_is_applied() {
    let with =
        |container: Value| patched(json!({"spec": {"containers": [container]}})).unwrap()["spec"]["containers"].take();
    let port = json!({"containerPort": 80, "protocol": "TCP", "name": "http"});
    assert_eq!(with(json!({"name": "c", "ports": [port]}))[0]["ports"], json!([port]));
    assert_eq!(with(json!({"name": "c", "$patch": "replace", "image": "b"})), json!([{"name": "c", "image": "b"}]));
}

#[test]
fn a_label_can_be_added_to_an_object_with_none_and_removed_with_null() {
    let add = json!({"target": {}, "patch": [{"op": "add", "path": "/metadata/labels/a", "value": "b"}]});
    let labels = |patches: Value| {
        yaml::parse(&run(json!({"patches": patches}), &pod("a"), &mut vec![]).unwrap()).unwrap()["metadata"]["labels"]
            .take()
    };
    assert_eq!(labels(json!([add])), json!({"a": "b"}));
    assert_eq!(labels(json!([add, {"target": {}, "patch": "metadata: {labels: {a: null}}"}])), json!({}));
}

#[test]
fn a_patch_that_does_not_fit_names_the_object_and_the_cause() {
    let cases = [
        (json!([{"op": "replace", "path": "/metadata/name", "value": "b"}]), "this one changes /metadata/name"),
        (json!([{"op": "add", "path": "/metadata/namespace", "value": "b"}]), "this one changes /metadata/namespace"),
        (json!([{"op": "replace", "path": "", "value": 1}]), "this one changes /apiVersion"),
        (json!({"metadata": {"annotations": {"helm.sh/hook": "test"}}}), "cannot change an object's identity"),
        (json!({"metadata": null}), "cannot change an object's identity"),
        (json!([{"op": "remove", "path": "/spec/volumes/0"}]), "operation 0 fails at /spec/volumes/0"),
        (json!({"spec": {"containers": [{"image": "b"}]}}), "each item of containers needs a name"),
        (json!({"spec": {"containers": {"name": "c"}}}), "containers is a list in the object, and a map in the patch"),
    ];
    for (patch, expected) in cases {
        let message = patched(patch).unwrap_err().to_string();
        assert!(message.starts_with("patches[0] of watches.yaml cannot be applied to Pod web: "), "{message}");
        assert!(message.contains(expected), "{message}");
    }
}
