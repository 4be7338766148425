//! A set of rights, and how it relates to the rules of a role.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::scaffold::text::scalar;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    Escalate,
    Bind,
    Impersonate,
}

impl Verb {
    pub const LOOK_UP: &[Self] = &[Self::Get, Self::List];
    pub const FOLLOW: &[Self] = &[Self::Get, Self::List, Self::Watch];
    /// For what is in `crds/`, which is never deleted.
    pub const KEEP: &[Self] = &[Self::Get, Self::List, Self::Watch, Self::Create, Self::Update, Self::Patch];
    pub const MANAGE: &[Self] =
        &[Self::Get, Self::List, Self::Watch, Self::Create, Self::Update, Self::Patch, Self::Delete];

    fn delegates(self) -> bool {
        matches!(self, Self::Escalate | Self::Bind)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Watch => "watch",
            Self::Create => "create",
            Self::Update => "update",
            Self::Patch => "patch",
            Self::Delete => "delete",
            Self::Escalate => "escalate",
            Self::Bind => "bind",
            Self::Impersonate => "impersonate",
        }
    }

    pub fn join<'a>(verbs: impl IntoIterator<Item = &'a Self>) -> String {
        verbs.into_iter().map(|verb| verb.name()).collect::<Vec<_>>().join(", ")
    }
}

/// Verbs by API group and resource.
#[derive(Debug, Default)]
pub struct Rules(BTreeMap<(String, String), BTreeSet<Verb>>);

impl Rules {
    pub fn add(&mut self, group: &str, resource: &str, verbs: &[Verb]) {
        self.0.entry((group.to_owned(), resource.to_owned())).or_default().extend(verbs);
    }

    pub fn extend(&mut self, other: Self) {
        for (resource, verbs) in other.0 {
            self.0.entry(resource).or_default().extend(verbs);
        }
    }

    fn iter(&self) -> impl Iterator<Item = (&str, &str, &BTreeSet<Verb>)> {
        self.0.iter().map(|((group, resource), verbs)| (group.as_str(), resource.as_str(), verbs))
    }

    /// Whether these let their holder hand out rights that it lacks.
    pub fn delegate(&self) -> bool {
        self.0.values().flatten().any(|verb| verb.delegates())
    }

    pub fn can(&self, verb: Verb, group: &str, resource: &str) -> bool {
        self.0.get(&(group.to_owned(), resource.to_owned())).is_some_and(|verbs| verbs.contains(&verb))
    }

    /// The same rules, with no other verbs than these.
    pub fn only(mut self, verbs: &[Verb]) -> Self {
        self.0.values_mut().for_each(|all| all.retain(|verb| verbs.contains(verb)));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The rights for which [`Self::delegate`] holds, and the rest.
    pub fn partition_delegating(&self) -> (Self, Self) {
        let (mut delegating, mut rest) = (Self::default(), Self::default());
        for (group, resource, verbs) in self.iter() {
            for verb in verbs {
                if verb.delegates() { &mut delegating } else { &mut rest }.add(group, resource, &[*verb]);
            }
        }
        (delegating, rest)
    }

    /// What the `rules` of a role do not grant.
    pub fn beyond(&self, granted: &[Value]) -> Self {
        let lacking = |(group, resource, verbs): (&str, &str, &BTreeSet<Verb>)| {
            let is_granted = |verb: &Verb| granted.iter().any(|rule| grants(rule, group, resource, *verb));
            let verbs: BTreeSet<_> = verbs.iter().copied().filter(|verb| !is_granted(verb)).collect();
            (!verbs.is_empty()).then(|| ((group.to_owned(), resource.to_owned()), verbs))
        };
        Self(self.iter().filter_map(lacking).collect())
    }

    /// As a role's `rules`, with one for each resource.
    pub fn to_json(&self) -> Value {
        let rule = |(group, resource, verbs): (&str, &str, &BTreeSet<Verb>)| json!({"apiGroups": [group], "resources": [resource], "verbs": verbs.iter().map(|verb| verb.name()).collect::<Value>()});
        self.iter().map(rule).collect()
    }

    /// As items of a role's `rules`.
    pub fn to_yaml(&self) -> String {
        let mut merged: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (group, resource, verbs) in self.iter() {
            merged.entry((group, verbs)).or_default().push(scalar(resource));
        }
        let rule = |((group, verbs), resources): ((&str, _), Vec<String>)| {
            let (group, resources, verbs) = (scalar(group), resources.join(", "), Verb::join(verbs));
            format!("- apiGroups: [{group}]\n  resources: [{resources}]\n  verbs: [{verbs}]\n")
        };
        merged.into_iter().map(rule).collect()
    }
}

fn grants(rule: &Value, group: &str, resource: &str, verb: Verb) -> bool {
    let lists =
        |field: &str, name: &str| rule[field].as_array().into_iter().flatten().any(|it| it == name || it == "*");
    let of_any_resource = resource.split_once('/').is_some_and(|(_, part)| lists("resources", &format!("*/{part}")));
    // Narrowing these three to names is good practice. The rest must hold for names that come from a release's.
    let for_every_name = rule["resourceNames"].as_array().is_none_or(Vec::is_empty);
    let names_suffice = for_every_name || matches!(verb, Verb::Escalate | Verb::Bind | Verb::Impersonate);
    lists("apiGroups", group)
        && (lists("resources", resource) || of_any_resource)
        && lists("verbs", verb.name())
        && names_suffice
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn wildcards_grant_and_resource_names_do_not() {
        let mut rules = Rules::default();
        for resource in ["secrets", "pods", "services"] {
            rules.add("", resource, Verb::LOOK_UP);
        }
        let granted = [
            json!({"apiGroups": ["*"], "resources": ["secrets"], "verbs": ["*"]}),
            json!({"apiGroups": [""], "resources": ["*"], "verbs": ["get"]}),
            json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["list"], "resourceNames": ["one"]}),
            json!({"apiGroups": ["apps"], "resources": ["services"], "verbs": ["list"]}),
        ];
        assert_eq!(
            rules.beyond(&granted).to_yaml(),
            "- apiGroups: [\"\"]\n  resources: [pods, services]\n  verbs: [list]\n"
        );
    }
}
