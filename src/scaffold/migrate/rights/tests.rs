use serde_json::json;

use super::super::{accounts, files};
use super::*;

/// A group and a plural.
type Resource = (&'static str, &'static str);

/// What the operator itself needs, with no chart.
const OWN: &str = "shops,shops/status:*; secrets:*; events:create; namespaces:get";

/// A role that is bound to `account`, unless that is empty. Its rules are written as `pods,events:get,list; ...`.
fn role(kind: &str, name: &str, account: &str, rules: &str) -> String {
    let words = |list: &str| list.split(',').collect::<Value>();
    let rule = |(resources, verbs)| json!({"apiGroups": ["*"], "resources": words(resources), "verbs": words(verbs)});
    let rules: Value = rules.split("; ").filter_map(|rule| rule.split_once(':')).map(rule).collect();
    let api = "rbac.authorization.k8s.io/v1";
    let role = json!({"apiVersion": api, "kind": kind, "metadata": {"name": name}, "rules": rules});
    let binding = json!({
        "apiVersion": api, "kind": format!("{kind}Binding"), "roleRef": {"kind": kind, "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": account}],
    });
    if account.is_empty() { format!("---\n{role}\n") } else { format!("---\n{role}\n---\n{binding}\n") }
}

fn manager(rules: &str) -> String {
    role("ClusterRole", "manager", "operator", rules)
}

/// The additions for a chart that makes `objects`, each as `role resource:verbs`.
fn added(roles: &[String], objects: &[Resource], elects_leader: bool) -> Vec<String> {
    let mut kind = Kind { plural: "shops".into(), watches_objects: true, ..Kind::default() };
    objects.iter().for_each(|(group, resource)| kind.needs.add(group, resource, Verb::MANAGE));
    let (kinds, manifests) = ([kind], files::manifests("rbac.yaml", &roles.concat()).unwrap());
    let mut lines = Vec::new();
    for addition in additions(&accounts::of_operator(&manifests, &kinds), &kinds, elects_leader) {
        let role = addition.role.map_or("none", |role| text(&role.object["metadata"]["name"]));
        for rule in items(&addition.rules.to_json()) {
            let verbs: Vec<_> = items(&rule["verbs"]).iter().map(text).collect();
            lines.push(format!("{role} {}:{}", text(&rule["resources"][0]), verbs.join(",")));
        }
    }
    lines
}

#[test]
fn a_role_gets_only_what_the_switch_needs_or_gains_from() {
    let deployments = ("apps", "deployments");
    let claims = ("", "persistentvolumeclaims");
    let cases: &[(String, &[Resource], &[&str])] = &[
        ("*:*".into(), &[deployments, claims], &[]),
        (OWN.into(), &[], &[]),
        // The Go operator could not create these either.
        (OWN.into(), &[deployments, claims], &[]),
        (format!("{OWN}; deployments,persistentvolumeclaims:*"), &[], &[]),
        (format!("{OWN}; deployments:*"), &[deployments], &["manager events:list", "manager pods:list"]),
        (format!("{OWN}; deployments,pods:*"), &[deployments], &["manager events:list"]),
        (format!("{OWN}; persistentvolumeclaims:*"), &[claims], &["manager storageclasses:get"]),
        (format!("{OWN}; services:get,create"), &[("", "services")], &["manager services:list,watch"]),
        (format!("{OWN}; services:create"), &[("", "services")], &[]),
        (
            "shops,shops/status:get,list,watch,update; secrets:get,list,watch,create,update,delete".into(),
            &[],
            &[
                "manager shops:patch",
                "manager shops/status:patch",
                "manager events:create",
                "manager namespaces:get",
                "manager secrets:patch",
            ],
        ),
    ];
    for (rules, objects, expected) in cases {
        assert_eq!(added(&[manager(rules)], objects, false), *expected, "{rules}");
    }
}

#[test]
fn a_right_goes_to_the_role_that_has_the_job() {
    let objects = [("apps", "deployments"), ("", "persistentvolumeclaims")];
    let releases = "secrets,events,namespaces,deployments,persistentvolumeclaims:*";
    let all = format!("shops/status:*; {releases}");
    let cases: &[(Vec<String>, &[&str])] = &[
        (
            vec![manager("shops/status:*"), role("Role", "local", "operator", releases)],
            &["local pods:list", "manager storageclasses:get"],
        ),
        (vec![role("Role", "local", "operator", &all)], &["local pods:list", "none storageclasses:get"]),
        (vec![role("ClusterRole", "unbound", "", &all)], &["unbound pods:list", "unbound storageclasses:get"]),
        (vec![manager(&all), role("ClusterRole", "second", "operator", "pods,storageclasses:*")], &[]),
        (
            vec![manager(&all), role("ClusterRole", "other", "someone", "pods,storageclasses:*")],
            &["manager pods:list", "manager storageclasses:get"],
        ),
        (
            vec![manager(&all), role("ClusterRole", "second", "operator", &all)],
            &["manager pods:list", "manager storageclasses:get"],
        ),
        (vec![role("ClusterRole", "editor", "someone", "shops,shops/status:update; deployments:*")], &[]),
        (vec![role("ClusterRole", "backup", "someone", "*:get,list,watch,create")], &[]),
    ];
    for (roles, expected) in cases {
        assert_eq!(added(roles, &objects, false), *expected, "{roles:?}");
    }
}

#[test]
fn leases_are_granted_in_one_namespace_and_only_for_leader_election() {
    let election = |rules| role("Role", "leader-election", "operator", rules);
    let cases: &[(Vec<String>, bool, &[&str])] = &[
        (vec![manager(OWN), election("configmaps:*")], true, &["leader-election leases:get,create,update"]),
        (vec![manager(OWN), election("configmaps:*")], false, &[]),
        (vec![manager(OWN), election("leases:*")], true, &[]),
        (vec![manager(&format!("{OWN}; configmaps:*"))], true, &["none leases:get,create,update"]),
    ];
    for (roles, elects_leader, expected) in cases {
        assert_eq!(added(roles, &[], *elects_leader), *expected, "{roles:?}");
    }
}
