use serde_json::{Value, json};

use super::*;
use crate::cluster::fake::FakeServer;
use crate::cluster::object_cache::Subscriber;
use crate::cluster::{ApiResource, ObjectId, WatchScope};
use crate::controller::dependents::Dependents;
use crate::controller::manager::Options;
use crate::controller::queue::Queue;
use crate::controller::remotes::Remotes;
use crate::release::{Locality, TargetCluster, WatchContext};
use crate::{json, testing};

/// One handler for each selector, all for the kind `App`.
async fn handlers<const N: usize>(selectors: [Value; N]) -> [ResourceHandler; N] {
    let (api, mut server) = FakeServer::start();
    let local = tokio::select! {
        local = TargetCluster::connect(api, WatchScope::WholeCluster, String::new(), Locality::Local) => local.unwrap(),
        never = async { loop { server.next().await.reply(json!({})) } } => never,
    };
    let controllers = selectors.map(|selector| {
        let releases =
            WatchContext::new(Arc::into_inner(testing::watch(json!({"selector": selector}))).unwrap(), false);
        Arc::new(Controller::new(ApiResource::well_known("example.com/v1", "App"), releases, None))
    });
    let options = Options {
        namespaces: Vec::new(),
        shard: String::new(),
        own_namespace: String::new(),
        period: Default::default(),
        workers: 1,
        memory_budget: crate::memory::Budget::new(0),
        hide_overrides: false,
        notifier: None,
    };
    let manager = Arc::new(Manager {
        remotes: Remotes::new(local.clone(), String::new(), &options),
        options,
        local,
        controllers: controllers.to_vec(),
        dependents: Dependents::default(),
    });
    controllers.map(|controller| ResourceHandler::new(manager.clone(), controller, Namespaces::All))
}

fn key() -> Key {
    Arc::new(ResourceKey::new("shop", "db"))
}

fn app(resource_version: u64, generation: i64, tier: &str) -> Vec<u8> {
    json::bytes(&json!({"metadata": {
        "namespace": "shop", "name": "db", "uid": "1", "labels": {"tier": tier},
        "resourceVersion": resource_version.to_string(), "generation": generation,
    }}))
}

fn list(handler: &mut ResourceHandler, resource: &[u8]) {
    handler.list_started();
    handler.put(resource);
    handler.list_finished(0);
}

/// Whether the queue has an item, which is then done.
fn take_queued(queue: &Queue) -> bool {
    futures::FutureExt::now_or_never(queue.next()).inspect(|item| queue.done(&item.key, None)).is_some()
}

#[tokio::test(start_paused = true)]
async fn a_list_counts_whatever_its_versions_and_a_late_event_does_not() {
    type Step = fn(&mut ResourceHandler);
    // The store has generation 2 at version 900.
    let cases: [(&str, Step, bool); 4] = [
        ("a late event", |handler| handler.put(&app(899, 1, "")), false),
        ("a list with no change", |handler| list(handler, &app(900, 2, "")), false),
        ("a list after an etcd restore", |handler| list(handler, &app(50, 1, "")), true),
        ("a list that has caught up since", |handler| list(handler, &app(900, 3, "")), true),
    ];
    for (name, step, is_queued) in cases {
        let [mut handler] = handlers([json!({})]).await;
        list(&mut handler, &app(900, 2, ""));
        assert!(take_queued(&handler.controller.queue));
        step(&mut handler);
        assert_eq!(take_queued(&handler.controller.queue), is_queued, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_from_before_an_etcd_restore_hides_no_edit() {
    let [mut handler] = handlers([json!({})]).await;
    list(&mut handler, &app(900, 1, ""));
    let _running = handler.controller.store.take_state(&key()).unwrap();
    list(&mut handler, &app(50, 1, ""));
    on_reply(&handler.manager, &handler.controller, &Snapshot::parse(&app(901, 1, "")).unwrap());
    take_queued(&handler.controller.queue);

    handler.put(&app(51, 2, ""));
    assert!(take_queued(&handler.controller.queue));
}

#[tokio::test(start_paused = true)]
async fn a_resource_whose_finalizer_is_restored_is_reconciled_again() {
    let [mut handler] = handlers([json!({})]).await;
    list(&mut handler, &app(900, 2, ""));
    let (summary, mut state) = handler.controller.store.take_state(&key()).unwrap();
    state.is_finalized = true;
    handler.controller.store.put_state(&key(), summary.uid_hash, state);

    list(&mut handler, &app(50, 1, ""));
    assert!(!handler.controller.store.take_state(&key()).unwrap().1.is_finalized);
}

#[tokio::test(start_paused = true)]
async fn a_dependent_is_woken_even_if_the_version_that_it_read_was_never_cached() {
    let [mut handler] = handlers([json!({})]).await;
    list(&mut handler, &app(10, 1, ""));
    let dependents = Queue::new("dependents");
    // The dependent has read version 11, which was not Ready. Version 12 is like version 10 again.
    let subscriber: Subscriber = Arc::new(Enqueuer { queue: dependents.clone(), key: key() });
    handler.manager.dependents.subscribe(handler.controller.owner_id(&key()), ObjectId(0), &subscriber);
    handler.put(&app(12, 1, ""));
    assert!(take_queued(&dependents));
}

#[tokio::test(start_paused = true)]
async fn only_the_first_watch_that_matches_has_a_resource() {
    const GOLD: usize = 0;
    const ALL: usize = 1;
    // Each event, as the watch that reports it, the version and the tier. Then the watches that have the resource.
    let cases = [
        ("both match", vec![(GOLD, 1, "gold"), (ALL, 1, "gold")], [1, 0]),
        ("both match, and the second reports first", vec![(ALL, 1, "gold"), (GOLD, 1, "gold")], [1, 0]),
        ("only the second matches", vec![(ALL, 1, "tin")], [0, 1]),
        ("promoted", vec![(ALL, 1, "tin"), (ALL, 2, "gold")], [0, 0]),
        ("promoted while the second is slow", vec![(ALL, 1, "tin"), (GOLD, 2, "gold")], [1, 0]),
        ("demoted while the first is slow", vec![(GOLD, 1, "gold"), (ALL, 2, "tin")], [0, 1]),
        ("late events of the second", vec![(GOLD, 3, "gold"), (ALL, 2, "tin"), (ALL, 3, "gold")], [1, 0]),
    ];
    for (name, events, expected) in cases {
        let mut handlers = handlers([json!({"matchLabels": {"tier": "gold"}}), json!({})]).await;
        for (watch, resource_version, tier) in events {
            handlers[watch].put(&app(resource_version, 1, tier));
        }
        assert_eq!(handlers.map(|handler| handler.controller.store.len()), expected, "{name}");
    }
}
