//! `make catalog`. No OLM runs here, so these tests read the files.

use helm_chart::yaml;
use serde_json::{Value, json};

use super::Project;
use crate::support::Cmd;

fn release(project: &Project, variables: &str) -> Cmd {
    project.make("bundle catalog IMG=example.com/shop:v1").words(variables)
}

fn find(project: &Project, path: &str, name: &str) -> Value {
    let documents = yaml::documents(&project.read(path)).unwrap();
    documents.into_iter().find(|document| document["name"] == name).unwrap()
}

#[test]
fn each_release_is_added_to_the_earlier_ones() {
    let project = Project::init("shop", "--group demo --version v1 --kind Web");
    project.assert_refuses("catalog --bundle-image example.com/bundle:v1", "make bundle");
    release(&project, "VERSION=1.0.0 CHANNELS=stable,fast").run();
    let first = format!("# The first release.\n{}", project.read("catalog/shop/shop.v1.0.0.yaml"));
    project.write("catalog/shop/shop.v1.0.0.yaml", &first);

    let refusal = release(&project, "VERSION=1.1.0 CHANNELS=fast").fails();
    assert!(refusal.contains("shop.v1.0.0 and shop.v1.1.0") && refusal.contains("REPLACES="), "{refusal}");
    release(&project, "VERSION=1.1.0 REPLACES=1.0.0 CHANNELS=fast").run();
    let needs = "dependencies: [{type: olm.package, value: {packageName: etcd, version: '>1.0.0'}}]";
    project.write("bundle/metadata/dependencies.yaml", needs);
    release(&project, "VERSION=1.2.0 REPLACES=1.1.0 CHANNELS=fast,stable").run();
    let before = project.files();
    let again = release(&project, "VERSION=1.2.0 REPLACES=1.1.0 CHANNELS=fast,stable").output();
    assert_eq!((again.code, again.stderr.as_str()), (Some(0), ""));
    assert!(project.files() == before);

    assert_eq!(project.read("catalog/shop/shop.v1.0.0.yaml"), first);
    let in_package = |name| find(&project, "catalog/shop/package.yaml", name);
    assert_eq!(in_package("shop")["defaultChannel"], "stable");
    let [a, b, c] = ["shop.v1.0.0", "shop.v1.1.0", "shop.v1.2.0"];
    assert_eq!(
        in_package("fast")["entries"],
        json!([{"name": a}, {"name": b, "replaces": a}, {"name": c, "replaces": b}])
    );
    assert_eq!(in_package("stable")["entries"], json!([{"name": a}, {"name": c, "replaces": a, "skips": [b]}]));

    let bundle = project.yaml("catalog/shop/shop.v1.2.0.yaml");
    assert_eq!(bundle["image"], "shop.test/shop-bundle:v1.2.0");
    let images = json!([{"name": "manager", "image": "example.com/shop:v1"}, {"name": "", "image": bundle["image"]}]);
    assert_eq!(bundle["relatedImages"], images);
    let properties = [
        json!({"type": "olm.package", "value": {"packageName": "shop", "version": "1.2.0"}}),
        json!({"type": "olm.gvk", "value": {"group": "demo.shop.test", "kind": "Web", "version": "v1"}}),
        json!({"type": "olm.package.required", "value": {"packageName": "etcd", "versionRange": ">1.0.0"}}),
    ];
    assert_eq!(bundle["properties"].as_array().unwrap()[..3], properties);

    project.assert_refuses("catalog --version 1.3.0 --bundle-image example.com/bundle:v1", "holds the version 1.2.0");
    project.assert_refuses("catalog --bundle-image shop.test/shop-bundle:v1.0.0", "image of shop.v1.0.0");
    let refusal = release(&project, "VERSION=1.3.0 REPLACES=1.2.0 CHANNELS=fast DEFAULT_CHANNEL=lts").fails();
    assert!(refusal.contains("default channel lts"), "{refusal}");
}

#[test]
fn a_catalog_in_another_layout_is_continued() {
    let project = Project::init("shop", "--group demo --version v1 --kind Web");
    project.replace(".dockerignore", "!catalog\n", "");
    project.write("catalog.Dockerfile", "FROM mine\n");
    let other =
        json!({"schema": "olm.channel", "package": "other", "name": "alpha", "entries": [{"name": "other.v1"}]});
    let ours = [
        json!({"schema": "olm.package", "name": "shop", "defaultChannel": "alpha", "description": "Ours."}),
        json!({"schema": "olm.bundle", "package": "shop", "name": "shop.v1.0.0", "image": "example.com/bundle:v1"}),
        json!({"schema": "olm.channel", "package": "shop", "name": "alpha", "entries": [{"name": "shop.v1.0.0"}]}),
    ];
    let mut documents = [&[other][..], &ours].concat();
    project.write("catalog/index.json", &documents.iter().map(|it| format!("{it:#}\n")).collect::<String>());
    release(&project, "VERSION=1.1.0 REPLACES=1.0.0").run();

    documents[3]["entries"].as_array_mut().unwrap().push(json!({"name": "shop.v1.1.0", "replaces": "shop.v1.0.0"}));
    let index = project.read("catalog/index.json");
    let read: Result<Vec<Value>, _> = serde_json::Deserializer::from_str(&index).into_iter().collect();
    assert_eq!(read.unwrap(), documents);
    assert_eq!(project.read("catalog.Dockerfile"), "FROM mine\n");
    assert!(project.read(".dockerignore").ends_with("!catalog\n"));
}

#[test]
fn an_upgrade_from_a_version_that_the_catalog_lacks_is_a_warning() {
    let project = Project::init("shop", "--group demo --version v1 --kind Web");
    let written = release(&project, "VERSION=1.1.0 REPLACES=1.0.0").output();
    assert_eq!(written.code, Some(0));
    assert!(written.stderr.contains("shop.v1.0.0, which is not in catalog/"), "{written:?}");
}
