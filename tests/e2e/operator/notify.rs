//! `--notify-url`, with a web server as the webhook.

use std::net::{Ipv4Addr, TcpListener};

use serde_json::{Value, json};

use crate::support::templates::{MESSAGE, SERVICE};
use crate::support::web_server::{Reply, WebServer};
use crate::support::{Process, TestEnv, wait_for};

const TOKEN: &str = "T0KEN-OF-THE-CHANNEL";

fn start_operator(env: &TestEnv, address: &str) -> Process {
    // A Secret that was made from a file ends in a newline.
    let url = format!("{address}/hooks/{TOKEN}\n");
    let operator = env.operator_command("--zap-log-level=debug").env("HELM_OPERATOR_NOTIFY_URL", url).spawn();
    operator.wait_for_log("Starting workers");
    operator
}

fn webhook(env: &TestEnv) -> WebServer {
    let server = WebServer::start(env.dir());
    server.set_rule(|_| Some(Reply::status(204)));
    server
}

/// Waits for this many notifications, and returns all that have come.
fn received(webhook: &WebServer, count: usize) -> Vec<Value> {
    wait_for(&format!("there are {count} notifications"), || {
        let bodies: Vec<Value> =
            webhook.requests(TOKEN).iter().map(|request| serde_json::from_str(&request.body).unwrap()).collect();
        if bodies.len() >= count { Ok(bodies) } else { Err(json!(bodies)) }
    })
}

#[test]
fn each_turn_in_a_releases_life_is_told_once_through_retries_and_a_restart() {
    let env = TestEnv::new("notify", &[SERVICE]);
    let webhook = webhook(&env);
    let operator = start_operator(&env, &webhook.url);
    env.deploy(json!({}));
    env.apply_resource("x", json!({"type": "Bogus"}), &[]);
    env.wait_for_not_ready("x", "UpgradeError", "Bogus");
    env.force_reconcile("x");
    let failed = received(&webhook, 2).remove(1);
    assert!(failed["text"].as_str().unwrap().contains("Bogus"), "{failed}");
    assert_eq!([&failed["kind"], &failed["namespace"], &failed["name"]], ["App", &env.name, "x"]);

    drop(operator);
    let _operator = start_operator(&env, &webhook.url);
    env.force_reconcile("x");
    env.deploy(json!({"type": "NodePort"}));
    let revision = env.status("x")["deployedRelease"]["revision"].take();
    let summary = |body: &Value| json!([body["event"], body["reason"], body["revision"]]);
    let expected = [
        json!(["deployed", "Installed", 1]),
        json!(["failed", "UpgradeError", 2]),
        json!(["deployed", "Upgraded", revision]),
        json!(["recovered", "Healthy", revision]),
    ];
    assert_eq!(received(&webhook, 4).iter().map(summary).collect::<Vec<_>>(), expected);
    assert_eq!(env.condition("x", "Notified"), None);
}

#[test]
fn the_text_has_no_secret_no_mention_and_no_link() {
    let failing = r#"{{ fail (printf "%s %s" .Values.note .Values.password) }}"#;
    let env = TestEnv::new("notify-text", &[failing]);
    let webhook = webhook(&env);
    let _operator = start_operator(&env, &webhook.url);
    let note = "<!channel> @here [mend it](https://example.com/login)";
    env.apply_resource("x", json!({"note": note, "password": "hunter2hunter2"}), &[]);
    let body = received(&webhook, 1).remove(0);
    assert_eq!(json!([body["event"], body["reason"], body["revision"]]), json!(["failed", "RenderFailed", null]));
    let text = body["text"].as_str().unwrap();
    assert!(text.contains("mend it"), "{text}");
    for live in ["hunter2", "<", "@", "](", "://", "example.com"] {
        assert!(!text.contains(live), "{live} is in {text}");
    }
}

#[test]
fn a_webhook_that_hangs_or_refuses_holds_up_nothing_and_its_url_is_never_logged() {
    let env = TestEnv::new("notify-down", &[MESSAGE]);
    let never_answers = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = never_answers.local_addr().unwrap().to_string();
    let operator = start_operator(&env, &format!("http://{address}"));
    for message in ["one", "two", "three"] {
        env.deploy(json!({"message": message}));
    }
    drop(never_answers);
    operator.wait_for_log("Cannot send a notification");
    let mut logs = operator.log();
    drop(operator);

    let webhook = webhook(&env);
    let mut replies = [Reply::status(429).header("Retry-After", "0"), Reply::status(404)].into_iter();
    webhook.set_rule(move |_| replies.next());
    let operator = start_operator(&env, &webhook.url);
    env.deploy(json!({"message": "four"}));
    operator.wait_for_log("the webhook has answered 404");
    assert_eq!(received(&webhook, 2).len(), 2);
    logs += &operator.log();

    logs += &env.operator_command(&format!("--notify-url=hooks.example.com/{TOKEN}")).fails();
    assert!(logs.contains("must be a URL"), "{logs}");
    logs += &env.operator_command("--help").env("HELM_OPERATOR_NOTIFY_URL", TOKEN).run();
    for secret in [TOKEN, &address, &webhook.host] {
        assert!(!logs.contains(secret), "{secret} is in {logs}");
    }
}
