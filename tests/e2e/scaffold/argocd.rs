//! The health check for Argo CD, run by a real Lua interpreter of the version that Argo CD implements.

use serde_json::{Value, json};

use super::Project;
use crate::support::Cmd;

fn lua_literal(value: &Value) -> String {
    let table = |fields: Vec<String>| format!("{{{}}}", fields.join(", "));
    match value {
        Value::Null => "nil".to_owned(),
        Value::Array(items) => table(items.iter().map(lua_literal).collect()),
        Value::Object(fields) => {
            table(fields.iter().map(|(key, value)| format!("{key} = {}", lua_literal(value))).collect())
        }
        scalar => scalar.to_string(),
    }
}

#[test]
fn the_health_check_reads_every_state() {
    let project = Project::init("argocd", "--group demo --version v1 --kind Web");
    let patch = project.yaml("config/argocd/web_health.yaml");
    let script = patch["data"]["resource.customizations.health.demo.argocd.test_Web"].as_str().unwrap();

    let is = |kind: &str, status: &str| json!({"type": kind, "status": status, "message": format!("about {kind}")});
    let seen = |health: &str, conditions| json!({"observedGeneration": 2, "health": health, "conditions": conditions});
    let by_go = |conditions: &[Value]| json!({"conditions": ([&[is("Initialized", "True")], conditions].concat())});
    let unseen = "Progressing: Waiting for the operator to see this generation";
    let cases = [
        (Value::Null, unseen),
        (json!({"observedGeneration": -1}), unseen),
        (json!({"observedGeneration": 1, "health": "Healthy", "conditions": [is("Ready", "True")]}), unseen),
        (json!({"observedGeneration": 2}), "Progressing: "),
        (seen("Healthy", json!([is("Ready", "True"), is("Stalled", "False")])), "Healthy: about Ready"),
        (seen("Progressing", json!([is("Ready", "False"), is("Reconciling", "True")])), "Progressing: about Ready"),
        (seen("Degraded", json!([is("Ready", "False")])), "Degraded: about Ready"),
        (seen("Suspended", json!([is("Ready", "True")])), "Suspended: about Ready"),
        (seen("Healthy", json!([is("Ready", "False"), is("ReleaseFailed", "True")])), "Degraded: about ReleaseFailed"),
        (
            seen("Healthy", json!([is("Ready", "False"), is("Irreconcilable", "True")])),
            "Degraded: about Irreconcilable",
        ),
        (seen("Progressing", json!([is("Ready", "False"), is("Stalled", "True")])), "Degraded: about Stalled"),
        // The Go operator never updates the conditions that this one has left.
        (by_go(&[is("Deployed", "True"), is("Ready", "False"), is("Stalled", "True")]), "Healthy: about Deployed"),
        (by_go(&[is("Deployed", "False"), is("Ready", "True")]), "Progressing: about Deployed"),
        (by_go(&[is("Deployed", "True"), is("ReleaseFailed", "True")]), "Degraded: about ReleaseFailed"),
        (by_go(&[is("Deployed", "True"), is("Irreconcilable", "True")]), "Degraded: about Irreconcilable"),
    ];
    for (status, expected) in cases {
        let object = lua_literal(&json!({"metadata": {"generation": 2}, "status": status}));
        // Argo CD gives a script no string library, and no access to the system.
        let program = format!(
            "local check = setfenv(function()\n{script}\nend, {{obj = {object}, ipairs = ipairs}})\n\
             local health = check()\nio.write(health.status, ': ', health.message)"
        );
        assert_eq!(Cmd::new("lua").arg("-").stdin(program).run(), expected, "{status}");
    }
}
