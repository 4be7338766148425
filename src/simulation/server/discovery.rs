//! Which APIs the server serves, and aggregated discovery.

use serde_json::{Value, json};

use super::error::Refusal;
use super::kinds::Kind;

/// The state of the aggregated API. Every other group is always served, at `v1` only.
#[derive(Default)]
pub struct Apis {
    /// Discovery marks its versions as stale, and requests for them get a 503.
    pub is_down: bool,
    /// It no longer serves `v1beta1`. Its objects are still there at `v1`.
    pub is_beta_withdrawn: bool,
}

impl Apis {
    pub fn check_served(&self, kind: Kind, version: &str) -> Result<(), Refusal> {
        if !self.versions(kind).contains(&version) {
            Err(Refusal::UnservedPath)
        } else if kind == Kind::Monitor && self.is_down {
            Err(Refusal::Unavailable)
        } else {
            Ok(())
        }
    }

    /// The reply for a path of discovery, or `None` for any other path.
    pub fn discover(&self, path: &str) -> Option<Value> {
        let groups = match path {
            "/version" => return Some(json!({"major": "1", "minor": "33", "gitVersion": "v1.33.0"})),
            "/api" => vec![self.group(Kind::Secret)],
            "/apis" => {
                Kind::ALL.into_iter().filter(|kind| !kind.group().is_empty()).map(|kind| self.group(kind)).collect()
            }
            _ => return None,
        };
        Some(json!({"kind": "APIGroupDiscoveryList", "apiVersion": "apidiscovery.k8s.io/v2", "items": groups}))
    }

    fn versions(&self, kind: Kind) -> &'static [&'static str] {
        if kind == Kind::Monitor && !self.is_beta_withdrawn { &["v1", "v1beta1"] } else { &["v1"] }
    }

    /// Describes the whole group that `member` is in.
    fn group(&self, member: Kind) -> Value {
        let describe = |version: &&str| {
            if self.check_served(member, version).is_err() {
                return json!({"version": version, "freshness": "Stale"});
            }
            let kinds = Kind::ALL.into_iter().filter(|kind| kind.group() == member.group());
            let resources: Value = kinds.map(|kind| resource(kind, version)).collect();
            json!({"version": version, "freshness": "Current", "resources": resources})
        };
        let versions: Value = self.versions(member).iter().map(describe).collect();
        json!({"metadata": {"name": member.group()}, "versions": versions})
    }
}

fn resource(kind: Kind, version: &str) -> Value {
    let response_kind = json!({"group": kind.group(), "version": version, "kind": kind.name()});
    let mut resource = json!({
        "resource": kind.plural(),
        "responseKind": response_kind,
        "scope": if kind.is_namespaced() { "Namespaced" } else { "Cluster" },
        "verbs": ["create", "delete", "get", "list", "patch", "update", "watch"],
    });
    if kind.has_status() {
        resource["subresources"] =
            json!([{"subresource": "status", "responseKind": response_kind, "verbs": ["get", "patch", "update"]}]);
    }
    resource
}
