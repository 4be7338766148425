use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use super::*;
use crate::cluster::fake::{self, FakeServer};
use crate::cluster::object_cache::OnChange;
use crate::json;

const LIST: &str = "GET /api/v1/namespaces/shop/pods";

#[derive(Default)]
struct Changes(AtomicU32);

impl OnChange for Changes {
    fn on_change(&self, _: Change) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

/// A release with the DaemonSet `shop/web`, which wants one Pod.
struct Release {
    checks: PodChecks,
    changes: Arc<Changes>,
    health: HealthStatus,
}

fn cluster() -> (Arc<PodReader>, FakeServer) {
    let (api, server) = FakeServer::start();
    (Arc::new(PodReader::new(api)), server)
}

impl Release {
    fn new(reader: &Arc<PodReader>) -> Self {
        let checks = PodChecks::new(reader.clone(), Duration::from_secs(300));
        Self { checks, changes: Arc::default(), health: HealthStatus::default() }
    }

    /// Has the DaemonSet created, and then seen by its controller.
    fn installed(reader: &Arc<PodReader>) -> Self {
        let mut release = Self::new(reader);
        release.sees("1", None);
        release.sees("1", Some(0));
        release
    }

    /// `available` is `None` until the controller has written a status.
    fn sees(&mut self, image: &str, available: Option<u32>) {
        let status = available.map(|available| {
            json!({"observedGeneration": 1, "desiredNumberScheduled": 1, "updatedNumberScheduled": 1, "numberAvailable": available})
        });
        let object = json::bytes(&json!({
            "metadata": {"namespace": "shop", "name": "web", "uid": "1", "generation": 1},
            "spec": {"selector": {"matchLabels": {"app": "web"}}, "template": {"image": image}},
            "status": status,
        }));
        let (resource, object) = (ApiResource::well_known("apps/v1", "DaemonSet"), RawObject::parse(&object).unwrap());
        self.health = object.summary(&resource).health;
        let subscriber: Subscriber = self.changes.clone();
        self.checks.observe(&resource, &object, &self.health, &subscriber);
    }

    /// Gives the check time to take in a reply.
    async fn health(&self) -> HealthStatus {
        sleep(Duration::from_millis(1)).await;
        self.checks.explain(self.health.clone())
    }
}

/// A list of one Pod, which was created long ago.
fn pod_in(reason: &str) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "web", "uid": "1"});
    let pod = json!({
        "metadata": {"name": "web-a", "creationTimestamp": "2020-01-01T00:00:00Z", "ownerReferences": [owner]},
        "status": {"containerStatuses": [{"name": "c", "state": {"waiting": {"reason": reason}}}]},
    });
    fake::list("1", &[pod])
}

#[tokio::test(start_paused = true)]
async fn a_workload_that_becomes_ready_soon_costs_no_request() {
    let (reader, mut server) = cluster();
    let mut release = Release::installed(&reader);
    sleep(Duration::from_secs(12)).await;
    release.sees("1", Some(1));
    server.expect_no_request().await;
}

#[tokio::test(start_paused = true)]
async fn a_workload_that_stops_being_ready_is_read_sooner_than_one_that_is_edited() {
    for (is_edited, expected) in [(false, 5), (true, 15)] {
        let (reader, mut server) = cluster();
        let mut release = Release::installed(&reader);
        release.sees("1", Some(1));
        if is_edited {
            release.sees("1", None);
        }
        release.sees("1", Some(0));
        let since = Instant::now();
        server.expect(LIST).await.reply(fake::list("1", &[]));
        assert_eq!(since.elapsed().as_secs(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn reads_back_off_and_the_release_hears_only_of_a_change() {
    let (reader, mut server) = cluster();
    let mut release = Release::installed(&reader);
    for longest in [15, 15, 20, 20] {
        let since = Instant::now();
        let request = server.expect(LIST).await;
        assert!((longest * 9 / 10..=longest).contains(&since.elapsed().as_secs()), "{:?}", since.elapsed());
        assert_eq!(request.query("labelSelector"), Some("app%3Dweb"));
        request.reply(pod_in("ErrImagePull"));
    }
    let health = release.health().await;
    let message = "DaemonSet web: Pod web-a: container c is in ErrImagePull; 0 of 1 Pods are available";
    assert_eq!((health.health, health.message()), (Health::Progressing, message));
    assert_eq!(health.pod_problem(), Some("Pod web-a: container c is in ErrImagePull"));
    assert_eq!(release.changes.0.load(Ordering::Relaxed), 1);

    server.expect(LIST).await.fail(500);
    assert_eq!(release.health().await, health, "an error says nothing about the Pods");
    release.sees("2", None);
    assert_eq!(release.health().await.pod_problem(), None, "the cause was about another template");
    server.expect_no_request().await;
}

#[tokio::test(start_paused = true)]
async fn after_a_restart_the_pod_says_how_long_the_cause_has_lasted() {
    let (reader, mut server) = cluster();
    let mut release = Release::new(&reader);
    release.sees("1", Some(0));
    assert!(release.checks.finding() == Finding::Awaited);
    let started = Instant::now();
    server.expect(LIST).await.reply(pod_in("ErrImagePull"));
    assert_eq!(started.elapsed(), Duration::ZERO);
    assert_eq!(release.health().await.health, Health::Degraded);
}

#[tokio::test(start_paused = true)]
async fn a_new_pod_gets_its_own_time_to_start_but_not_to_crash() {
    for (reason, expected) in [("ErrImagePull", Health::Progressing), ("CrashLoopBackOff", Health::Degraded)] {
        let (reader, mut server) = cluster();
        let mut release = Release::new(&reader);
        release.sees("1", Some(0));
        server.expect(LIST).await.reply(pod_in(reason));
        let mut list = pod_in(reason);
        list["items"][0]["metadata"]["name"] = "web-b".into();
        list["items"][0]["metadata"]["creationTimestamp"] = clock::now().to_string().into();
        server.expect(LIST).await.reply(list);
        assert_eq!(release.health().await.health, expected, "{reason}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_workload_that_is_ready_only_between_crashes_is_not_healthy() {
    let (reader, mut server) = cluster();
    let mut release = Release::installed(&reader);
    for _ in 0..2 {
        server.expect(LIST).await.reply(pod_in("CrashLoopBackOff"));
        release.health().await;
        release.sees("1", Some(1));
        sleep(READY_AFTER_CRASH / 2).await;
        assert_eq!(release.health().await.health, Health::Progressing);
        release.sees("1", Some(0));
    }
    release.sees("1", Some(1));
    server.expect_no_request().await;
    assert_eq!(release.health().await.health, Health::Healthy);
    assert_eq!(release.changes.0.load(Ordering::Relaxed), 2);
}

#[tokio::test(start_paused = true)]
async fn many_workloads_share_one_rate_and_a_reconcile_goes_first() {
    let (reader, mut server) = cluster();
    let releases: Vec<Release> = (0..500).map(|_| Release::installed(&reader)).collect();
    server.expect(LIST).await.reply(fake::list("1", &[]));
    let started = Instant::now();
    for _ in 0..55 {
        server.expect(LIST).await.reply(fake::list("1", &[]));
    }
    assert_eq!(started.elapsed().as_secs(), 10);

    let answer_all = async {
        loop {
            server.expect(LIST).await.reply(fake::list("1", &[]));
        }
    };
    tokio::select! {
        () = releases[499].checks.read_now() => assert_eq!(started.elapsed().as_secs(), 10),
        () = answer_all => {}
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_leaves_the_health_as_it_is_and_is_not_asked_for_again_soon() {
    let (reader, mut server) = cluster();
    let releases: Vec<Release> = (0..3).map(|_| Release::installed(&reader)).collect();
    for _ in &releases {
        server.expect(LIST).await.fail(403);
    }
    let refused = Instant::now();
    assert_eq!(releases[0].health().await, releases[0].health);
    server.expect(LIST).await.reply(pod_in("ErrImagePull"));
    assert!(refused.elapsed() >= Duration::from_secs(300));
}
