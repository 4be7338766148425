use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::*;
use crate::cluster::fake::{self, FakeServer, ResponseStream};
use crate::cluster::object_cache::OnChange;
use crate::storage::RevisionState;
use crate::{json, testing};

fn meta(revision: u32, resource_version: u64) -> RevisionMeta {
    RevisionMeta { revision, resource_version, ..RevisionMeta::default() }
}

#[test]
fn only_a_newer_version_of_a_record_is_cached() {
    // Revision 2 is cached at version 20, and we deleted revision 1 at version 10.
    let cases = [
        ("a new revision", meta(3, 30), vec![(2, 20), (3, 30)]),
        ("a newer version", meta(2, 21), vec![(2, 21)]),
        ("the event for a cached reply", meta(2, 20), vec![(2, 20)]),
        ("a late event", meta(2, 19), vec![(2, 20)]),
        ("a late event for the deleted record", meta(1, 10), vec![(2, 20)]),
        ("the deleted revision, created again", meta(1, 40), vec![(1, 40), (2, 20)]),
    ];
    for (name, event, expected) in cases {
        let mut history =
            CachedHistory { revisions: vec![meta(2, 20)], tombstones: vec![(1, 10)], ..CachedHistory::default() };
        assert_eq!(history.put(event), expected != [(2, 20)], "{name}");
        assert_eq!(history.versions(), expected, "{name}");
    }
}

#[test]
fn a_list_does_not_remove_a_record_that_was_written_after_it() {
    let mut history = CachedHistory { revisions: vec![meta(1, 10), meta(2, 30)], ..CachedHistory::default() };
    assert!(history.remove(20, |_| true));
    assert_eq!(history.versions(), [(2, 30)]);
}

/// Revisions, each with its resource version.
type Versions = &'static [(u32, u64)];

#[derive(Default)]
struct WasNotified(AtomicBool);

impl OnChange for WasNotified {
    fn on_change(&self, _: Change) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn secret((revision, resource_version): (u32, u64)) -> Value {
    json!({"metadata": {
        "namespace": "shop", "name": format!("sh.helm.release.v1.db.v{revision}"),
        "resourceVersion": resource_version.to_string(),
        "labels": {"owner": "helm", "name": "db", "version": revision.to_string(), "status": "deployed"},
    }})
}

fn list(resource_version: &str, records: Versions) -> Value {
    fake::list(resource_version, &records.iter().copied().map(secret).collect::<Vec<_>>())
}

/// A release with revisions 2 and 3, whose revision 1 we have deleted.
async fn subscribed(subscriber: Subscriber) -> (FakeServer, RecordSubscription, ResponseStream) {
    let (api, mut server) = FakeServer::start();
    let release = testing::location();
    let mut records =
        RecordCache::new(api, WatchScope::WholeCluster, OnDisconnect::Ignore).subscribe(&release, subscriber);
    let (refreshed, stream) = tokio::join!(records.refresh(&release, Consistency::MostRecent), async {
        server.next().await.reply(list("900", &[(1, 700), (2, 800), (3, 900)]));
        server.next().await.stream()
    });
    refreshed.unwrap();
    records.cache_deletion(1);
    (server, records, stream)
}

#[tokio::test(start_paused = true)]
async fn the_watchs_list_replaces_the_history_after_an_etcd_restore() {
    let cases: [(&str, &str, Versions, bool); 5] = [
        ("nothing has changed", "950", &[(2, 800), (3, 900)], false),
        ("a lower version", "950", &[(2, 750), (3, 900)], true),
        ("a revision is not created yet", "850", &[(2, 800)], true),
        ("a revision is not deleted yet", "60", &[(1, 50)], true),
        ("the release is not installed yet", "10", &[], true),
    ];
    for (name, resource_version, restored, is_notified) in cases {
        let notified = Arc::new(WasNotified::default());
        let (mut server, records, stream) = subscribed(notified.clone()).await;
        notified.0.store(false, Ordering::Relaxed);
        drop(stream);
        server.next().await.reply(list(resource_version, restored));
        server.next().await;
        assert_eq!(records.with(|history| history.versions()), restored, "{name}");
        assert_eq!(notified.0.load(Ordering::Relaxed), is_notified, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_record_that_we_write_during_the_watchs_list_outlasts_it() {
    let (mut server, records, stream) = subscribed(Arc::new(())).await;
    drop(stream);
    let request = server.next().await;
    for written in [(3, 960), (4, 970)] {
        records.cache_reply(&Metadata::of(&json::bytes(&secret(written))).unwrap());
    }
    request.reply(list("950", &[(2, 800), (3, 900)]));
    server.next().await;
    assert_eq!(records.with(|history| history.versions()), [(2, 800), (3, 960), (4, 970)]);
}

#[tokio::test(start_paused = true)]
async fn a_reply_with_a_lower_version_brings_a_list_that_replaces_the_history() {
    for reply in [(2, 60), (1, 50)] {
        let (mut server, mut records, _stream) = subscribed(Arc::new(())).await;
        records.cache_reply(&Metadata::of(&json::bytes(&secret(reply))).unwrap());
        let release = testing::location();
        let (refreshed, ()) = tokio::join!(records.refresh(&release, Consistency::MostRecent), async {
            server.expect("GET /api/v1/namespaces/shop/secrets").await.reply(list("70", &[(1, 50), (2, 60)]));
        });
        refreshed.unwrap();
        assert_eq!(records.with(|history| history.versions()), [(1, 50), (2, 60)], "{reply:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_dropped_state_is_listed_again_once_its_revision_is_the_latest() {
    let state = RevisionState { unpruned: vec![1; 100_000], ..RevisionState::default() };
    let large = |revision: u32| {
        let mut secret = secret((revision, 900));
        secret["metadata"]["annotations"] = json::tree(&BTreeMap::from(state.annotations()));
        secret
    };
    let with_state = |records: &RecordSubscription| -> Vec<u32> {
        records.history().iter().filter(|meta| meta.state.is_some()).map(|meta| meta.revision).collect()
    };
    let (mut server, mut records, _stream) = subscribed(Arc::new(())).await;
    for revision in 4..=12 {
        records.cache_reply(&Metadata::of(&json::bytes(&large(revision))).unwrap());
    }
    assert_eq!((with_state(&records), records.is_current()), ((7..=12).collect(), true));

    for revision in 6..=12 {
        records.cache_deletion(revision);
    }
    let release = testing::location();
    let (refreshed, ()) = tokio::join!(records.refresh(&release, Consistency::Any), async {
        server.expect("GET /api/v1/namespaces/shop/secrets").await.reply(fake::list("950", &[large(4), large(5)]));
    });
    refreshed.unwrap();
    assert_eq!((with_state(&records), records.is_current()), (vec![4, 5], true));
}
