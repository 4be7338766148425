//! Which kinds and namespaces a release may touch, in the terms of an Argo CD AppProject.

use serde::Deserialize;

use crate::pattern::matches;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Policy {
    /// Patterns. `.` is the resource's own namespace, and `!` in front denies. All are allowed if this is left out.
    namespaces: Option<Vec<String>>,
    /// None are allowed if this is left out.
    #[serde(default)]
    cluster_resource_whitelist: Vec<GroupKind>,
    /// All are allowed if this is left out.
    namespace_resource_whitelist: Option<Vec<GroupKind>>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct GroupKind {
    #[serde(default)]
    group: String,
    kind: String,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Violation {
    #[error("policy.namespaces in watches.yaml does not allow the namespace {0}")]
    Namespace(String),
    #[error("policy.namespaces in watches.yaml does not allow all namespaces")]
    AllNamespaces,
    #[error("policy.clusterResourceWhitelist in watches.yaml does not allow the kind {0}")]
    ClusterKind(String),
    #[error("policy.namespaceResourceWhitelist in watches.yaml does not allow the kind {0}")]
    NamespacedKind(String),
}

impl Policy {
    /// `namespace` is `None` for a cluster-scoped kind. It is empty for a `lookup` in all namespaces, as in Helm.
    /// `own_namespace` is that of the custom resource.
    pub fn check(
        &self,
        group: &str,
        kind: &str,
        namespace: Option<&str>,
        own_namespace: &str,
    ) -> Result<(), Violation> {
        let listed =
            |list: &[GroupKind]| list.iter().any(|entry| matches(&entry.group, group) && matches(&entry.kind, kind));
        match namespace {
            None if listed(&self.cluster_resource_whitelist) => Ok(()),
            None => Err(Violation::ClusterKind(kind.into())),
            Some(namespace) if self.namespace_resource_whitelist.as_deref().is_none_or(listed) => {
                self.check_namespace(namespace, own_namespace)
            }
            Some(_) => Err(Violation::NamespacedKind(kind.into())),
        }
    }

    pub fn check_namespace(&self, namespace: &str, own_namespace: &str) -> Result<(), Violation> {
        let Some(patterns) = &self.namespaces else { return Ok(()) };
        let mut denials = patterns.iter().filter_map(|pattern| pattern.strip_prefix('!'));
        if namespace.is_empty() {
            let is_open = patterns.iter().any(|pattern| pattern == "*") && denials.next().is_none();
            return if is_open { Ok(()) } else { Err(Violation::AllNamespaces) };
        }
        let fits =
            |pattern: &str| if pattern == "." { namespace == own_namespace } else { matches(pattern, namespace) };
        let allowed = patterns.iter().any(|pattern| fits(pattern)) && !denials.any(fits);
        if allowed { Ok(()) } else { Err(Violation::Namespace(namespace.into())) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_rule_names_itself() {
        let policy = json!({
            "namespaces": [".", "team-*", "!team-*-prod"],
            "namespaceResourceWhitelist": [{"kind": "ConfigMap"}, {"group": "*.io", "kind": "*"}],
        });
        let policy = Policy::deserialize(policy).unwrap();
        for (group, kind, namespace, expected) in [
            ("", "ConfigMap", Some("shop"), Ok(())),
            ("a.io", "Any", Some("team-a"), Ok(())),
            ("", "ConfigMap", Some("team-a-prod"), Err(Violation::Namespace("team-a-prod".into()))),
            ("", "ConfigMap", Some("other"), Err(Violation::Namespace("other".into()))),
            ("", "ConfigMap", Some(""), Err(Violation::AllNamespaces)),
            ("", "Secret", Some("shop"), Err(Violation::NamespacedKind("Secret".into()))),
            ("a.io", "Any", None, Err(Violation::ClusterKind("Any".into()))),
        ] {
            assert_eq!(policy.check(group, kind, namespace, "shop"), expected);
        }
    }
}
