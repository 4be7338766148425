//! Finds the operator's container in a project's Deployments, in their patches and in its bundles.

use serde_json::Value;

use super::accounts::Account;
use super::files::Manifest;
use super::image::is_operator;
use super::yaml_text::{self, Keys};
use crate::json::{items, text};

pub struct Container<'a> {
    pub manifest: &'a Manifest,
    /// Where it is in its document. `None` in a bundle, which is generated and so is not edited.
    pub keys: Option<Keys>,
    pub fields: &'a Value,
}

/// Only the folders of the scaffolding and of the operator's roles count, since others may hold other programs.
pub fn of_operator<'a>(manifests: &'a [Manifest], accounts: &[Account]) -> Vec<Container<'a>> {
    let is_beside_role = |manifest: &Manifest| {
        accounts.iter().flat_map(|account| &account.roles).any(|role| role.manifest.folder() == manifest.folder())
    };
    let is_scaffolded =
        |manifest: &Manifest| manifest.path.starts_with("config/") || manifest.path.starts_with("deploy/");
    let mut containers = Vec::new();
    for manifest in manifests.iter().filter(|it| !it.is_unused && (is_scaffolded(it) || is_beside_role(it))) {
        if manifest.is("Deployment") {
            for (index, fields) in in_deployment(&manifest.object).iter().enumerate() {
                let keys =
                    yaml_text::keys(&manifest.keys, &["spec", "template", "spec", "containers", &index.to_string()]);
                containers.push(Container { manifest, keys: Some(keys), fields });
            }
        } else if manifest.is_bundled_service_version() {
            let all = items(&manifest.object["spec"]["install"]["spec"]["deployments"]).iter().flat_map(in_deployment);
            containers.extend(all.map(|fields| Container { manifest, keys: None, fields }));
        }
    }
    containers.retain(Container::is_operator);
    containers
}

fn in_deployment(deployment: &Value) -> &[Value] {
    items(&deployment["spec"]["template"]["spec"]["containers"])
}

impl<'a> Container<'a> {
    /// The items of `command` or `args`.
    pub fn words(&self, key: &str) -> Vec<&'a str> {
        items(&self.fields[key]).iter().map(text).collect()
    }

    /// A program other than the operator that the container needs from its image.
    pub fn other_program(&self) -> Option<&'a str> {
        let handlers =
            ["/livenessProbe", "/readinessProbe", "/startupProbe", "/lifecycle/postStart", "/lifecycle/preStop"];
        let commands = handlers.iter().map(|handler| format!("{handler}/exec/command/0")).chain(["/command/0".into()]);
        commands.filter_map(|pointer| self.fields.pointer(&pointer)?.as_str()).find(|program| !is_operator(program))
    }

    /// OLM's annotation does not count, because it is empty for an operator of all namespaces.
    pub fn watches_named_namespaces(&self) -> bool {
        self.variable("WATCH_NAMESPACE").is_some_and(|variable| {
            let is_own = variable["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.namespace";
            is_own || !text(&variable["value"]).trim().is_empty()
        })
    }

    fn is_operator(&self) -> bool {
        let is_ours = |word: &&str| word.starts_with("--leader-election-id") || word.starts_with("--watches-file");
        self.fields["name"] == "manager"
            || ["WATCH_NAMESPACE", "OPERATOR_NAME"].iter().any(|name| self.variable(name).is_some())
            || self.words("args").iter().any(is_ours)
    }

    fn variable(&self, name: &str) -> Option<&Value> {
        items(&self.fields["env"]).iter().find(|variable| variable["name"] == name)
    }
}
