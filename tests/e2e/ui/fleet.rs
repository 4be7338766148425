//! The page of all releases.

use serde_json::json;

use super::{Ui, create_app, release_path, set_health};
use crate::support::TestEnv;
use crate::support::browser::{ARROW_DOWN, Browser, ENTER};
use crate::support::proxy::{Fault, Proxy};
use crate::support::templates::{DEPLOYMENT, MESSAGE, when};

const MARKUP: &str = r#"<img src=x onerror="document.title='run'"></td><script>document.title='run'</script>"#;

/// Sixty healthy releases, so that the table has two pages, and then `slow` and `zz-broken`.
fn fleet(prefix: &str) -> TestEnv<'static> {
    let env = TestEnv::new(prefix, &[]);
    for index in 0..60 {
        create_app(&env, &format!("web-{index:02}"), "Healthy", "");
    }
    create_app(&env, "slow", "Progressing", "0 of 1 replicas are available");
    create_app(&env, "zz-broken", "Degraded", MARKUP);
    env
}

#[test]
fn the_broken_come_first_and_search_filters_and_pages_live_in_the_address() {
    let Some(browser) = Browser::start() else { return };
    let env = fleet("ui-filter");
    let ui = Ui::start(&env);
    browser.open(&ui.address);
    browser.wait_for_texts(".tile", &["Degraded 1", "Progressing 1", "Suspended 0", "Healthy 60"]);
    assert_eq!(browser.texts(".row-link")[..3], ["zz-broken", "slow", "web-00"]);
    assert_eq!(browser.texts(".versions .legend li"), ["0.1.0 62"]);
    assert_eq!(browser.eval("location.search + document.cookie"), "", "the token must be out of sight");
    assert_eq!(browser.texts(".cause")[0], MARKUP);

    browser.click("[rel=next]");
    browser.wait_for_text(".pager", "51–62 of 62");
    assert_eq!(browser.eval("location.search"), "?page=2");
    browser.click(".tile.Healthy");
    browser.wait_for_text(".pager", "1–50 of 60");
    browser.press("/eb-59");
    browser.wait_for_texts(".row-link", &["web-59"]);
    assert_eq!(browser.eval("location.search"), "?health=Healthy&q=eb-59");
    browser.press("x");
    browser.wait_for_text(".blank", "No release matches");
    browser.go_back();
    browser.wait_for_text(".pager", "51–62 of 62");
    assert_eq!(browser.eval("document.getElementById('search').value"), "");

    // The key comes before the rows of this search do.
    browser.press(&format!("/web-42{ENTER}"));
    browser.wait_for_texts(":focus", &["web-42"]);

    browser.open(&format!("http://127.0.0.1:{}/?q=replicas+available", ui.port));
    browser.wait_for_texts(".row-link", &["slow"]);
    browser.press(&format!("/{ARROW_DOWN}{ENTER}"));
    browser.wait_for_text("#cause", "0 of 1 replicas are available");
    assert_eq!(browser.eval("location.pathname"), release_path(&env, "slow"));
    assert_eq!(browser.errors(), [""; 0]);
}

#[test]
fn an_update_keeps_the_focus_the_typed_text_and_the_scroll_position() {
    let Some(browser) = Browser::start() else { return };
    let env = fleet("ui-update");
    let ui = Ui::start(&env);
    browser.open(&ui.address);
    browser.wait_for_text("#count", "62 releases");

    browser.press("/web");
    browser.wait_for_text("#count", "60 releases");
    browser.eval("document.activeElement.setSelectionRange(1, 2)");
    set_health(&env, "web-40", "Degraded", MARKUP);
    browser.wait_for_text("tbody tr:first-child", &format!("web-40 App in {} {MARKUP}", env.name));
    let field =
        "[document.activeElement.value, document.activeElement.selectionStart, document.activeElement.selectionEnd]";
    assert_eq!(browser.eval(field), json!(["web", 1, 2]));

    browser.press(&format!("{ARROW_DOWN}{}", "j".repeat(30)));
    let place = "[document.activeElement.innerText, scrollY]";
    let before = browser.eval(place);
    assert!(before[0] == "web-29" && before[1].as_f64().unwrap() > 0.0, "{before}");
    set_health(&env, "slow", "Healthy", "");
    browser.wait_for_text(".tile.Progressing", "Progressing 0");
    assert_eq!(browser.eval(place), before);

    set_health(&env, "web-29", "Degraded", "the row with the focus moves");
    browser.wait_for_text("tbody tr:first-child", "web-29");
    assert_eq!(browser.eval("document.activeElement.innerText"), "web-29");
    env.delete_resource("web-29");
    browser.wait_for_text("#count", "59 releases");
    assert_eq!(browser.eval("document.title"), "(2 degraded) Releases · helm-operator");
    assert_eq!(browser.errors(), [""; 0]);
}

#[test]
fn the_page_says_when_it_is_loading_empty_out_of_date_or_stopped() {
    let Some(browser) = Browser::start() else { return };
    let env = TestEnv::new("ui-states", &[]);
    // The role of the proxy's user lacks this, and the page of a release would say so in a notice.
    env.grant("list watch", "events");
    let proxy = Proxy::start(&env);
    let fail_apps = |fault: fn() -> Fault| {
        proxy.set_rule(move |request| if request.path.contains("/v1/apps") { fault() } else { Fault::None })
    };
    fail_apps(|| Fault::DropRequest);
    let ui = Ui::start_as(&env, &proxy.kubeconfig);
    browser.open(&ui.address);
    browser.wait_for_text("[aria-busy]", "Listing the resources");
    fail_apps(|| Fault::Reply(503));
    browser.wait_for_text(".notice", "App cannot be listed");
    fail_apps(|| Fault::None);
    browser.wait_for_text(".blank", "No releases yet");

    create_app(&env, "first", "Healthy", "");
    browser.wait_for_texts(".row-link", &["first"]);
    fail_apps(|| Fault::Reply(503));
    proxy.cut_watches();
    browser.wait_for_text(".notice", "The watch of App is down");
    assert_eq!((browser.texts(".row-link"), browser.texts("#live")), (vec!["first".into()], vec![]));
    env.delete_resource("first");
    create_app(&env, "second", "Degraded", "it broke");
    fail_apps(|| Fault::None);
    browser.wait_for_texts(".row-link, .notice, #live", &["Live", "second"]);

    proxy.set_rule(|request| if request.path.ends_with("/second") { Fault::DropRequest } else { Fault::None });
    browser.click(".row-link");
    browser.wait_for_text("[aria-busy]", "Reading the release");
    browser.wait_for_text("#cause", "it broke");
    proxy.set_rule(|_| Fault::None);
    browser.wait_for_text("#cause", "it broke Way out Mend that object");
    browser.wait_for_text("#history", "There is no revision yet");
    fail_apps(|| Fault::Reply(503));
    proxy.cut_watches();
    browser.wait_for_text(".notice", "This page is out of date");
    proxy.set_rule(|_| Fault::None);
    browser.wait_for_texts(".notice, #live", &["Live"]);
    proxy.set_rule(|_| Fault::Reply(503));
    browser.wait_for_text(".notice", "This page is out of date");
    drop(ui);
    browser.wait_for_text("#stopped", "has stopped");
}

#[test]
fn a_real_rollout_shows_who_is_done_who_waits_and_who_holds_it_up() {
    let env = TestEnv::new("ui-rollout", &[MESSAGE, &when("workload", DEPLOYMENT)]);
    env.grant("list", "pods");
    let operator = env.start_operator();
    for name in ["a", "b", "c"] {
        env.apply_resource(name, json!({}), &[]);
        env.wait_for_ready(name);
    }
    drop(operator);
    env.write("chart/Chart.yaml", "apiVersion: v2\nname: app\nversion: 0.2.0\n");
    env.write_watch(json!({"maxConcurrentUpgrades": 1, "timeout": "1s", "values": {"workload": true}}));
    let _operator = env.start_operator();
    let ui = Ui::start(&env);
    ui.wait_for_page("/", &["0.2.0 1 0.1.0 2", "Rollout of App 0 of 3 done Upgrading 1 Waiting 2"]);

    env.set_pod_phase("app", "Running");
    ui.wait_for_page("/?rollout=Waiting", &["1 of 3 done Done 1 Upgrading 1 Waiting 1", "1 release ", "for its turn"]);
    let running = env.kubectl("get pods -o jsonpath={.items[?(@.status.phase=='Running')].metadata.labels.app}").run();
    let pod = super::break_pod(&env, &format!("app,app!={running}"), "ErrImagePull", "");
    ui.wait_for_page("/", &[&format!("Held up by {}/{}", env.name, &pod[..1])]);
}
