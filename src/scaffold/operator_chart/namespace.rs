//! Replaces the namespace that kustomize has given the operator with that of the Helm release.
//!
//! The name may be a word such as `system`, or the project's own name. So it is replaced only where it is known to mean
//! a namespace.

use regex::Regex;
use serde_json::Value;

use super::template::{Slot, Slots};
use crate::scaffold::watches_file;

/// The keys that hold a namespace, or a list of them.
const KEYS: [&str; 4] = ["namespace", "namespaces", "matchNames", "kubernetes.io/metadata.name"];
/// cert-manager's annotations that start with this hold `NAMESPACE/NAME`.
const CA_SOURCE: &str = "cert-manager.io/inject-ca-from";

pub struct Replacement {
    old: String,
    /// The name in a Service's host name, in an account's user name, in a flag and in a PromQL selector.
    in_text: Option<Regex>,
    /// The placeholder for a whole scalar. It is quoted, because a namespace may be called `123` or `no`.
    whole: String,
    part: String,
}

impl Replacement {
    pub fn new(old: &str, slots: &mut Slots) -> Self {
        let name = regex::escape(old);
        let in_text = format!(r#"(\.){name}(\.svc\b)|(system:serviceaccounts?:|namespace="?){name}($|[^a-z0-9.-])"#);
        Self {
            old: old.to_owned(),
            in_text: Regex::new(&in_text).ok(),
            whole: slots.add(Slot::Scalar(".Release.Namespace | quote".into())),
            part: slots.add(Slot::Scalar(".Release.Namespace".into())),
        }
    }

    pub fn apply(&self, value: &mut Value) {
        if !self.old.is_empty() {
            self.visit("", value);
        }
    }

    fn visit(&self, key: &str, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.visit(key, item)),
            // A CRD's schema is about the users' resources, and not about the operator.
            Value::Object(_) if key == "openAPIV3Schema" => {}
            // watches.yaml must mean the same in a ConfigMap as in an image.
            Value::Object(fields) if key == "data" && fields.contains_key(watches_file::FILE) => {}
            Value::Object(fields) => {
                let name = fields.get("name").or(fields.get("key")).and_then(Value::as_str).unwrap_or_default();
                let is_about_namespaces = name.ends_with("NAMESPACE") || KEYS.contains(&name);
                for (key, value) in fields {
                    let holds_namespaces = is_about_namespaces && (key == "value" || key == "values");
                    self.visit(if holds_namespaces { "namespaces" } else { key }, value);
                }
            }
            Value::String(text) => *text = self.replaced(key, text),
            _ => {}
        }
    }

    fn replaced(&self, key: &str, text: &str) -> String {
        if KEYS.contains(&key) {
            if text == self.old {
                return self.whole.clone();
            }
            let names = text.split(',').map(|name| if name.trim() == self.old { &self.part } else { name });
            return names.collect::<Vec<_>>().join(",");
        }
        match (text.split_once('/'), &self.in_text) {
            (Some((namespace, name)), _) if key.starts_with(CA_SOURCE) && namespace == self.old => {
                format!("{}/{name}", self.part)
            }
            (_, Some(in_text)) => in_text.replace_all(text, format!("${{1}}${{3}}{}${{2}}${{4}}", self.part)).into(),
            (_, None) => text.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use helm_chart::yaml;

    use super::*;

    #[test]
    fn the_name_is_replaced_only_where_it_means_the_namespace() {
        // `NS` marks the places that must change.
        for case in [
            "metadata: {name: shop, namespace: NS, labels: {app: shop}}",
            "subjects: [{name: shop, namespace: NS}, {name: a, namespace: shop-2}]",
            "matchNames: [NS, other]",
            "matchExpressions: [{key: kubernetes.io/metadata.name, values: [NS]}, {key: app, values: [shop]}]",
            "env: [{name: WATCH_NAMESPACE, value: 'a,NS'}, {name: POD_NAMESPACE, value: NS}, {name: A, value: shop}]",
            "args: [--leader-election-namespace=NS, --leader-election-id=shop, --namespace=shop-2]",
            "hosts: [metrics.NS.svc, metrics.NS.svc.cluster.local, www.shop.example.com]",
            "users: ['system:serviceaccount:NS:manager', 'system:serviceaccounts:NS']",
            "expr: up{job=\"shop\",namespace=\"NS\"}",
            "{cert-manager.io/inject-ca-from: NS/serving, image: shop/manager}",
            "openAPIV3Schema: {default: {namespace: shop}}",
            "data: {watches.yaml: 'host: db.shop.svc'}",
        ] {
            let replacement = Replacement::new("shop", &mut Slots::unlike(&[]));
            let mut object = yaml::parse(&case.replace("NS", "shop")).unwrap();
            replacement.apply(&mut object);
            let marked = object.to_string().replace(&replacement.whole, "NS").replace(&replacement.part, "NS");
            assert_eq!(marked, yaml::parse(case).unwrap().to_string());
        }
    }
}
