//! How `Storage` handles replies that a real API server gives only in a race or an outage.

use std::sync::Arc;

use serde_json::Value;

use super::*;
use crate::cluster::WatchScope;
use crate::cluster::fake::{self, FakeServer, PendingRequest, ResponseStream};
use crate::testing;

const SECRET: &str = "/api/v1/namespaces/shop/secrets/sh.helm.release.v1.db.v1";

struct Fixture {
    api: Api,
    server: FakeServer,
    cache: RecordSubscription,
    _watch: ResponseStream,
}

impl Fixture {
    /// A release whose cache is current, and has revision 1 at resource version 7.
    async fn start() -> Self {
        let (api, mut server) = FakeServer::start();
        let release = testing::location();
        let records = RecordCache::new(api.clone(), WatchScope::WholeCluster, OnDisconnect::Ignore);
        let mut cache = records.subscribe(&release, Arc::new(()));
        let (refreshed, watch) = tokio::join!(cache.refresh(&release, Consistency::MostRecent), async {
            server.expect("GET /api/v1/secrets").await.reply(fake::list("7", &[secret("7")]));
            server.expect("GET /api/v1/secrets").await.stream()
        });
        refreshed.unwrap();
        assert!(cache.is_current());
        Self { api, server, cache, _watch: watch }
    }
}

fn secret(resource_version: &str) -> Value {
    let mut secret: Value = serde_json::from_slice(&testing::record("", &[]).to_secret(Digest::default())).unwrap();
    secret["metadata"]["namespace"] = "shop".into();
    secret["metadata"]["resourceVersion"] = resource_version.into();
    secret
}

fn describe<T>(result: Result<T, Error>) -> &'static str {
    match result {
        Ok(_) => "ok",
        Err(Error::Api(_)) => "api",
        Err(Error::Conflict) => "conflict",
        Err(Error::Unreadable(_)) => "unreadable",
        Err(Error::TooLarge(_)) => "too large",
    }
}

/// A name, the server's answer, the result, and whether the cache is still current.
type Case = (&'static str, fn(PendingRequest), &'static str, bool);

#[tokio::test]
async fn a_record_loads_only_at_the_version_that_the_plan_saw() {
    let cases: [Case; 4] = [
        ("the cached version", |request| request.reply(secret("7")), "ok", true),
        ("a newer version", |request| request.reply(secret("8")), "conflict", true),
        ("deleted", |request| request.fail(404), "conflict", false),
        ("corrupt", |request| request.reply(json!({"metadata": secret("7")["metadata"]})), "unreadable", true),
    ];
    for (name, answer, expected, is_current) in cases {
        let mut fixture = Fixture::start().await;
        let release = testing::location();
        let mut storage = Storage::new(fixture.api.clone(), &release, Digest::default(), &mut fixture.cache);
        let (result, ()) =
            tokio::join!(storage.load(1), async { answer(fixture.server.expect(&format!("GET {SECRET}")).await) });
        assert_eq!(describe(result), expected, "{name}");
        assert_eq!(fixture.cache.is_current(), is_current, "{name}");
    }
}

#[tokio::test]
async fn a_write_with_an_unknown_result_invalidates_the_cache() {
    let cases: [Case; 6] = [
        ("stored", |request| request.reply(secret("8")), "ok", true),
        ("forbidden", |request| request.fail(403), "api", true),
        ("changed by another writer", |request| request.fail(409), "conflict", false),
        ("deleted by another writer", |request| request.fail(404), "conflict", false),
        ("a server error", |request| request.fail(500), "api", false),
        ("a broken connection", drop, "api", false),
    ];
    for (name, answer, expected, is_current) in cases {
        let mut fixture = Fixture::start().await;
        let release = testing::location();
        let mut storage = Storage::new(fixture.api.clone(), &release, Digest::default(), &mut fixture.cache);
        let mut record =
            Record::from_secret(json::bytes(&secret("7")).into(), &Share::default()).await.unwrap().unwrap();
        let (result, ()) = tokio::join!(storage.store(&mut record), async {
            let request = fixture.server.expect(&format!("PUT {SECRET}")).await;
            assert_eq!(request.body["metadata"]["resourceVersion"], "7");
            answer(request);
        });
        assert_eq!(describe(result), expected, "{name}");
        assert_eq!(fixture.cache.is_current(), is_current, "{name}");
    }
}
