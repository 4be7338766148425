use serde_json::{Value, json};

use super::schedule::WATCH_TIMEOUT;
use super::*;
use crate::cluster::fake::{self, FakeServer, PendingRequest, ResponseStream};
use crate::cluster::summary::Metadata;
use crate::cluster::{ApiResource, Namespaces};

/// Writes down each call that the watcher makes.
#[derive(Clone, Default)]
struct Calls(Arc<Mutex<Vec<String>>>);

impl Calls {
    fn push(&self, call: String) {
        lock(&self.0).push(call);
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.0))
    }
}

impl WatchHandler for Calls {
    fn list_started(&mut self) {
        self.push("list started".into());
    }

    fn put(&mut self, object: &[u8]) {
        let name = Metadata::of(object).unwrap().name;
        assert_ne!(name, "poison");
        self.push(format!("put {name}"));
    }

    fn list_finished(&mut self, resource_version: u64) {
        self.push(format!("list finished at {resource_version}"));
    }

    fn delete(&mut self, object: &[u8]) {
        self.push(format!("delete {}", Metadata::of(object).unwrap().name));
    }

    fn state_changed(&mut self, state: &WatchState) {
        let name = match state {
            WatchState::Starting => "starting",
            WatchState::Live => "live",
            WatchState::Broken(_) => "broken",
            WatchState::Rejected(_) => "rejected",
        };
        self.push(name.into());
    }
}

struct Fixture {
    server: FakeServer,
    watch: WatchHandle,
    calls: Calls,
    /// When the last watch request asked the server to end it.
    ends_at: Instant,
}

impl Fixture {
    fn start() -> Self {
        let (api, server) = FakeServer::start();
        let calls = Calls::default();
        let query = Query::all(ApiResource::well_known("v1", "ConfigMap"), Namespaces::All);
        Self { server, watch: WatchHandle::start(api, query, calls.clone()), calls, ends_at: Instant::now() }
    }

    /// A watch that has listed nothing at resource version 10, and its open stream.
    async fn live() -> (Self, ResponseStream) {
        let mut fixture = Self::start();
        fixture.expect_list().await.reply(fake::list("10", &[]));
        let stream = fixture.expect_watch_from("10").await.stream();
        fixture.watch.started().await;
        fixture.calls.take();
        (fixture, stream)
    }

    async fn expect_list(&mut self) -> PendingRequest {
        let request = self.server.expect("GET /api/v1/configmaps").await;
        assert_eq!(request.query("watch"), None);
        request
    }

    async fn expect_watch_from(&mut self, resource_version: &str) -> PendingRequest {
        let request = self.server.expect("GET /api/v1/configmaps").await;
        assert_eq!(request.query("watch"), Some("1"));
        assert_eq!(request.query("resourceVersion"), Some(resource_version));
        self.ends_at = Instant::now() + Duration::from_secs(request.query("timeoutSeconds").unwrap().parse().unwrap());
        request
    }
}

fn object(name: &str, resource_version: &str) -> Value {
    json!({"metadata": {"name": name, "resourceVersion": resource_version}})
}

#[tokio::test(start_paused = true)]
async fn every_page_is_listed_before_the_watch_starts() {
    let mut fixture = Fixture::start();
    fixture.expect_list().await.reply(json!({"metadata": {"continue": "next"}, "items": [object("a", "1")]}));
    let second_page = fixture.expect_list().await;
    assert_eq!(second_page.query("continue"), Some("next"));
    second_page.reply(fake::list("10", &[object("b", "2")]));

    let _request = fixture.expect_watch_from("10").await;
    assert_eq!(fixture.calls.take(), ["list started", "put a", "put b", "list finished at 10"]);
    assert!(!fixture.watch.is_live());
}

#[tokio::test(start_paused = true)]
async fn a_watch_resumes_after_its_last_whole_event_wherever_the_chunks_end() {
    let (mut fixture, stream) = Fixture::live().await;
    let line = format!("{}\n", json!({"type": "ADDED", "object": object("a", "11")}));
    for chunk in line.as_bytes().chunks(7) {
        stream.send(chunk);
    }
    stream.event("DELETED", object("a", "12"));
    stream.event("BOOKMARK", object("", "13"));
    stream.send(br#"{"type": "ADDED", "object": {"metadata": {"name": "cut", "resourceVersion": "14""#);
    tokio::time::sleep_until(fixture.ends_at).await;
    drop(stream);

    fixture.expect_watch_from("13").await;
    assert_eq!(fixture.calls.take(), ["put a", "delete a"]);
}

#[tokio::test(start_paused = true)]
async fn a_quiet_watch_is_renewed_with_no_list() {
    let (mut fixture, mut stream) = Fixture::live().await;
    for _ in 0..5 {
        tokio::time::sleep_until(fixture.ends_at).await;
        drop(stream);
        stream = fixture.expect_watch_from("10").await.stream();
    }
    assert!(fixture.watch.is_live());
    assert_eq!(fixture.calls.take(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn every_interruption_brings_a_new_list_even_one_with_lower_versions() {
    type Interrupt = fn(ResponseStream);
    let cases: [(&str, Interrupt); 5] = [
        ("closed early", drop),
        ("expired", |stream| stream.event("ERROR", fake::status(410))),
        ("forbidden", |stream| stream.event("ERROR", fake::status(403))),
        ("a server error", |stream| stream.event("ERROR", fake::status(500))),
        ("garbled", |stream| stream.send(b"not JSON\n")),
    ];
    for (name, interrupt) in cases {
        let (mut fixture, stream) = Fixture::live().await;
        interrupt(stream);
        fixture.expect_list().await.reply(fake::list("5", &[object("a", "4")]));
        fixture.expect_watch_from("5").await;
        assert!(fixture.calls.take().contains(&"put a".into()), "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_is_broken_from_its_second_failure_until_it_reconnects() {
    let (mut fixture, stream) = Fixture::live().await;
    drop(stream);
    let request = fixture.expect_list().await;
    assert!(fixture.watch.is_live());

    drop(request);
    fixture.expect_list().await.reply(fake::list("10", &[]));
    let request = fixture.expect_watch_from("10").await;
    assert!(!fixture.watch.is_live());

    let _stream = request.stream();
    fixture.watch.wait_for(|state| matches!(state, WatchState::Live)).await;
    assert_eq!(fixture.calls.take(), ["list started", "broken", "list started", "list finished at 10", "live"]);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_never_answers_breaks_the_watch() {
    let (mut fixture, stream) = Fixture::live().await;
    tokio::time::sleep_until(fixture.ends_at).await;
    drop(stream);
    let _unanswered = fixture.server.next().await;
    let _next_try = fixture.server.next().await;
    assert!(!fixture.watch.is_live());
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_the_handler_breaks_the_watch_until_a_list_has_served_the_other_objects() {
    let (mut fixture, stream) = Fixture::live().await;
    stream.event("ADDED", object("poison", "11"));
    let request = fixture.expect_list().await;
    assert!(!fixture.watch.is_live());

    request.reply(fake::list("12", &[object("poison", "11"), object("b", "12")]));
    let _stream = fixture.expect_watch_from("12").await.stream();
    fixture.watch.wait_for(|state| matches!(state, WatchState::Live)).await;
    assert_eq!(fixture.calls.take(), ["broken", "list started", "put b", "list finished at 12", "live"]);
}

#[tokio::test(start_paused = true)]
async fn a_rejected_watch_says_so_and_backs_off() {
    let mut fixture = Fixture::start();
    fixture.expect_list().await.fail(403);
    assert!(matches!(fixture.watch.started().await, WatchState::Rejected(error) if error.is(403)));
    for seconds in [1.0, 2.0, 4.0, 8.0] {
        let failed_at = Instant::now();
        fixture.expect_list().await.fail(403);
        let waited = failed_at.elapsed().as_secs_f64();
        assert!((0.9 * seconds..seconds + 0.01).contains(&waited), "waited {waited} s for a backoff of {seconds} s");
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_connection_is_replaced() {
    let (mut fixture, _stream) = Fixture::live().await;
    let started = Instant::now();
    fixture.expect_list().await;
    assert!(started.elapsed().as_secs() <= (WATCH_TIMEOUT + MAX_LATENESS).as_secs());
    assert!(!fixture.watch.is_live());
}

#[tokio::test(start_paused = true)]
async fn a_shared_watch_runs_once_and_stops_with_its_last_holder() {
    let (Fixture { mut server, watch, .. }, stream) = Fixture::live().await;
    let watches = SharedWatches::default();
    let first = watches.get_or_start("key", || watch);
    let second = watches.get_or_start("key", || panic!("the watch is running already"));

    drop(first);
    drop(stream);
    server.next().await.fail(500);
    drop(second);
    server.expect_no_request().await;
}
