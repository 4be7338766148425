//! The habits that `status` takes from kubectl.

use serde_json::{Value, json};

use super::{create_app, set_health, user};
use crate::support::{Cmd, TestEnv, helm_operator, wait_for};

/// The healthy resources `back` and `front`, of which only the second has the label `tier=front`.
fn two_apps(prefix: &str) -> TestEnv<'static> {
    let env = TestEnv::new(prefix, &[]);
    create_app(&env, "back", "Healthy", "fine");
    create_app(&env, "front", "Healthy", "fine");
    env.patch(&env.resource("front"), json!({"metadata": {"labels": {"tier": "front"}}}));
    env
}

fn status(env: &TestEnv, words: &str) -> Cmd {
    env.cluster.helm_operator("status").words(words).dir(env.dir())
}

#[test]
fn status_takes_kind_slash_name_and_selectors_as_kubectl_does() {
    let env = two_apps("habits");
    assert_eq!(status(&env, "app/front -o json").json(), status(&env, "app front -o json").json());
    assert_eq!(status(&env, &env.resource("back")).words("-A -o json").json()["name"], "back");
    assert_eq!(status(&env, &format!("apps.v1.{}/back -A -n absent -o json", env.group)).json()["name"], "back");
    for selector in ["tier=front", "tier!=front", "!tier", "tier in (a,front)", "tier=absent"] {
        let ours = status(&env, "-A -o json -l").arg(selector).json();
        let ours: Vec<_> = ours.as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap()).collect();
        let theirs = env.kubectl(&format!("get apps.{} -o jsonpath={{..metadata.name}} -l", env.group));
        assert_eq!(ours.join(" "), theirs.arg(selector).run(), "{selector}");
    }
    let mistakes = [
        ("app/", "both a kind and a name"),
        ("app/front back", "name one resource"),
        ("app/front -l tier", "not both"),
        ("app/front -n absent", "no app named front in the namespace absent"),
        ("app --watches-file absent.yaml", "absent.yaml"),
        ("-l a=(", "found '('"),
        ("-w -l a=(", "found '('"),
    ];
    for (words, expected) in mistakes {
        let error = status(&env, words).fails();
        assert!(error.contains(expected), "{words}: {error}");
    }
}

#[test]
fn watch_prints_the_table_once_and_then_a_row_for_each_change() {
    let env = two_apps("follow");
    let tenant = user(&env, "tenant", "list watch", "apps");
    let text = helm_operator().words("status -w").env("KUBECONFIG", tenant).dir(env.dir()).spawn();
    let json = status(&env, "--watch -o json -l tier").spawn();
    let one = status(&env, "app/front -w").spawn();
    for process in [&text, &json, &one] {
        process.wait_for_log("front");
    }
    env.patch(&env.resource("front"), json!({"metadata": {"annotations": {"changes": "no column"}}}));
    set_health(&env, "back", "Degraded", "another broke");
    set_health(&env, "front", "Degraded", "it broke");
    one.wait_for_log("False: it broke");
    env.delete_resource("front");

    text.wait_for_log("is deleted");
    let log = text.log();
    let cells = |line: &str| [2, 3].map(|at| line.split_whitespace().nth(at).unwrap()).join(" ");
    let rows: Vec<String> = log.lines().map(cells).collect();
    assert_eq!(rows, ["NAME READY", "back True", "front True", "back False", "front False", "front False"], "{log}");

    let seen = wait_for("the deletion is printed", || {
        let log = json.log();
        let rows: Vec<Value> = serde_json::Deserializer::from_str(&log).into_iter().map_while(Result::ok).collect();
        if rows.last().is_some_and(|row| row["deleted"] == true) { Ok(rows) } else { Err(log) }
    });
    let messages: Vec<&Value> = seen.iter().map(|row| &row["message"]).collect();
    assert_eq!(messages, ["fine", "it broke", "the resource is deleted, or no longer matches the selector"]);
    one.wait_for_log("App/front is deleted");
    assert_eq!(one.log().matches("Ready:").count(), 2, "{}", one.log());
}

#[test]
fn status_gives_the_whole_cause_its_way_out_and_no_stale_health() {
    let env = two_apps("causes");
    let cause = format!("{} and the end", "a long cause ".repeat(20));
    set_health(&env, "back", "Degraded", &cause);
    assert!(status(&env, "").run().contains(&cause));
    assert!(status(&env, "app/back").run().contains("Mend that object"));

    env.patch(&env.resource("front"), json!({"spec": {"edited": true}}));
    let row = status(&env, "-l tier").run();
    assert!(row.contains("Progressing") && row.contains("has not seen this generation"), "{row}");

    env.patch(&env.resource("front"), json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    env.kubectl("delete --wait=false").arg(env.resource("front")).run();
    let shown = status(&env, "app/front").run();
    assert!(shown.contains("it is being deleted") && shown.contains("check that the operator is running"), "{shown}");

    let tenant = user(&env, "tenant", "list", "apps");
    helm_operator().arg("status").env("KUBECONFIG", tenant).dir(env.dir()).spawn().wait_for_log("this shows only");
}
