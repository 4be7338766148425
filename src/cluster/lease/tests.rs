use serde_json::{Value, json};

use super::*;
use crate::cluster::fake::{FakeServer, PendingRequest};

const GET: &str = "GET /apis/coordination.k8s.io/v1/namespaces/ns/leases/lock";
const PUT: &str = "PUT /apis/coordination.k8s.io/v1/namespaces/ns/leases/lock";
const POST: &str = "POST /apis/coordination.k8s.io/v1/namespaces/ns/leases";

fn start() -> (Elector, FakeServer) {
    let (api, server) = FakeServer::start();
    (Elector::new(api, "ns", "lock", WriteFence::default()), server)
}

fn lease_of(holder: &str, renew_time: &str) -> Value {
    let spec =
        json!({"holderIdentity": holder, "leaseDurationSeconds": 15, "leaseTransitions": 4, "renewTime": renew_time});
    json!({"metadata": {"name": "lock", "resourceVersion": "1"}, "spec": spec})
}

async fn start_as_leader() -> (Elector, FakeServer) {
    let (mut elector, mut server) = start();
    tokio::join!(elector.acquire(|| {}), async {
        server.expect(GET).await.fail(404);
        server.expect(POST).await.echo("1");
    });
    (elector, server)
}

async fn accept_event(server: &mut FakeServer) {
    let event = server.expect("POST /api/v1/namespaces/ns/events").await;
    assert_eq!(event.body["reason"], "LeaderElection");
    event.echo("1");
}

/// Answers each read with `lease`, and returns the first write.
async fn serve_until_write(server: &mut FakeServer, mut lease: impl FnMut() -> Value) -> PendingRequest {
    loop {
        let request = server.next().await;
        if request.line() != GET {
            return request;
        }
        request.reply(lease());
    }
}

#[tokio::test(start_paused = true)]
async fn the_fence_opens_only_once_the_lease_is_created() {
    let (mut elector, mut server) = start();
    let fence = elector.fence.clone();
    tokio::join!(elector.acquire(|| {}), async {
        server.expect(GET).await.fail(404);
        server.expect(POST).await.fail(409);
        server.expect(GET).await.fail(404);
        let create = server.expect(POST).await;
        assert_eq!(create.body["spec"]["leaseTransitions"], 0);
        assert!(!fence.is_open());
        create.echo("1");
    });
    assert!(fence.is_open());
}

#[tokio::test(start_paused = true)]
async fn a_lease_expires_by_our_clock_whatever_time_its_holder_wrote() {
    for renew_time in ["2000-01-01T00:00:00.000000Z", "2999-01-01T00:00:00.000000Z"] {
        let (mut elector, mut server) = start();
        let started = Instant::now();
        tokio::join!(elector.acquire(|| {}), async {
            let takeover = serve_until_write(&mut server, || lease_of("other", renew_time)).await;
            assert_eq!(takeover.line(), PUT);
            assert_eq!(takeover.body["metadata"]["resourceVersion"], "1");
            assert_eq!(takeover.body["spec"]["leaseTransitions"], 5);
            takeover.echo("2");
        });
        assert!((15..=17).contains(&started.elapsed().as_secs()), "{renew_time}: {:?}", started.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_its_holder_renews_is_never_taken() {
    let (mut elector, mut server) = start();
    let mut renewals = 0;
    let renewed = || {
        renewals += 1;
        lease_of("other", &format!("2000-01-01T00:00:00.{renewals:06}Z"))
    };
    tokio::select! {
        () = elector.acquire(|| {}) => panic!("it became the leader"),
        write = serve_until_write(&mut server, renewed) => panic!("it sent {}", write.line()),
        () = sleep(Duration::from_secs(120)) => {}
    }
    assert!(renewals >= 60, "it stopped reading the Lease after {renewals} reads");
    assert!(!elector.fence.is_open());
}

#[tokio::test(start_paused = true)]
async fn a_leader_stops_ten_seconds_after_its_last_renewal_when_the_server_hangs() {
    let (mut elector, mut server) = start_as_leader().await;
    let (_, (renewed_at, _unanswered)) = tokio::join!(elector.hold(), async {
        accept_event(&mut server).await;
        server.expect(PUT).await.echo("2");
        (Instant::now(), server.expect(PUT).await)
    });
    assert_eq!(renewed_at.elapsed(), RENEW_DEADLINE);
    assert!(!elector.fence.is_open());
}

#[tokio::test(start_paused = true)]
async fn a_leader_survives_a_failed_renewal_and_stops_at_once_when_another_holds_the_lease() {
    let (mut elector, mut server) = start_as_leader().await;
    let identity = elector.identity.clone();
    let (_, lost_at) = tokio::join!(elector.hold(), async {
        accept_event(&mut server).await;
        server.expect(PUT).await.fail(500);
        server.expect(GET).await.reply(lease_of(&identity, "2000-01-01T00:00:00.000000Z"));
        let renewal = server.expect(PUT).await;
        assert_eq!(renewal.body["spec"]["leaseTransitions"], 4);
        renewal.echo("2");

        server.expect(PUT).await.fail(409);
        server.expect(GET).await.reply(lease_of("other", "2000-01-01T00:00:00.000000Z"));
        Instant::now()
    });
    assert_eq!(lost_at.elapsed(), Duration::ZERO);
    assert!(!elector.fence.is_open());
}

#[tokio::test(start_paused = true)]
async fn only_our_own_lease_is_released() {
    let (mut elector, mut server) = start_as_leader().await;
    let ours = lease_of(&elector.identity, "2000-01-01T00:00:00.000000Z");
    let (released, ()) = tokio::join!(elector.release(), async {
        server.expect(GET).await.reply(ours);
        let release = server.expect(PUT).await;
        assert_eq!(release.body["spec"]["holderIdentity"], "");
        release.echo("2");
    });
    released.unwrap();
    assert!(!elector.fence.is_open());

    let (released, ()) = tokio::join!(elector.release(), async {
        server.expect(GET).await.reply(lease_of("other", "2000-01-01T00:00:00.000000Z"));
        server.expect_no_request().await;
    });
    released.unwrap();
}
