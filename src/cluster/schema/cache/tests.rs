use serde_json::{Value, json};

use super::*;
use crate::cluster::fake::FakeServer;

const WIDGETS: &str = "GET /openapi/v3/apis/a.io/v1";

fn document(group: &str) -> Value {
    let kind = json!({"group": group, "version": "v1", "kind": "Widget"});
    json!({"components": {"schemas": {"Widget": {"x-kubernetes-group-version-kind": [kind], "properties": {"spec": {}}}}}})
}

fn new_catalog() -> ServerState {
    ServerState { kube_version: "v1.34.0".into(), catalog_read_at: Instant::now() }
}

async fn has_schema(schemas: &Schemas, api: &Api, api_version: &str, state: &ServerState) -> bool {
    schemas.get_for(api, &ApiResource::well_known(api_version, "Widget"), state).await.is_known()
}

#[tokio::test(start_paused = true)]
async fn a_failed_fetch_gives_no_schema_and_is_tried_again_later() {
    for code in [403, 404, 503] {
        let (api, mut server) = FakeServer::start();
        let schemas = Schemas::default();
        let state = new_catalog();
        let ask = || has_schema(&schemas, &api, "a.io/v1", &state);
        assert!(!tokio::join!(ask(), async { server.expect(WIDGETS).await.fail(code) }).0);
        assert!(!ask().await);
        server.expect_no_request().await;
        assert!(tokio::join!(ask(), async { server.expect(WIDGETS).await.reply(document("a.io")) }).0);
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_schema_outlasts_a_failed_fetch() {
    let (api, mut server) = FakeServer::start();
    let schemas = Schemas::default();
    let ask = async || has_schema(&schemas, &api, "a.io/v1", &new_catalog()).await;
    assert!(tokio::join!(ask(), async { server.expect(WIDGETS).await.reply(document("a.io")) }).0);
    tokio::time::advance(RETRY_DELAY).await;
    assert!(tokio::join!(ask(), async { server.expect(WIDGETS).await.fail(503) }).0);
    tokio::time::advance(RETRY_DELAY).await;
    assert!(tokio::join!(ask(), async { server.expect(WIDGETS).await.reply(json!("no document")) }).0);
}

#[tokio::test(start_paused = true)]
async fn a_slow_fetch_holds_only_its_own_merges_and_only_for_a_while() {
    let (api, mut server) = FakeServer::start();
    let schemas = Schemas::default();
    let state = new_catalog();
    let ask = |api_version| has_schema(&schemas, &api, api_version, &state);
    let start = Instant::now();
    let (found, slow) = tokio::join!(ask("a.io/v1"), async {
        let slow = server.expect(WIDGETS).await;
        assert!(tokio::join!(ask("b.io/v1"), async { server.next().await.reply(document("b.io")) }).0);
        assert_eq!(start.elapsed(), Duration::ZERO);
        slow
    });
    assert!(!found);
    assert!(!ask("a.io/v1").await);
    assert_eq!(start.elapsed(), LONGEST_WAIT);

    slow.reply(document("a.io"));
    server.expect_no_request().await;
    assert!(ask("a.io/v1").await);
}
