use serde_json::{Value, json};

use super::CachedObject::*;
use super::*;
use crate::cluster::fake::{self, FakeServer, ResponseStream};
use crate::cluster::health::{Health, HealthStatus};
use crate::{json, testing};

const GONE: CachedObject = Gone(Completion::Unknown);

fn present(fingerprint: u64, health: Health) -> CachedObject {
    let health = HealthStatus::new(health, String::new());
    Present(Summary {
        fingerprint: Fingerprint(fingerprint),
        health,
        release: 0,
        keep: false,
        completion: Completion::Unknown,
    })
}

#[test]
fn an_update_says_whether_the_object_may_have_drifted() {
    let healthy = || present(1, Health::Healthy);
    let edited = || present(2, Health::Healthy);
    let cases = [
        ("first seen", Unknown, 11, healthy(), Some(Change::Progress)),
        ("the same", healthy(), 11, healthy(), None),
        ("edited", healthy(), 11, edited(), Some(Change::Content)),
        ("only its health changed", healthy(), 11, present(1, Health::Degraded), Some(Change::Progress)),
        ("deleted", healthy(), 11, GONE, Some(Change::Content)),
        ("seen to have failed, after a 404", GONE, 11, Gone(Completion::Failed), Some(Change::Progress)),
        ("created again", GONE, 11, healthy(), Some(Change::Progress)),
        ("its version is not a number", healthy(), 0, edited(), Some(Change::Content)),
    ];
    for (name, before, resource_version, now, expected) in cases {
        let mut entry = CacheEntry { object: before, resource_version: 10 };
        assert_eq!(entry.update(resource_version, now.clone()), expected, "{name}");
        assert_eq!(entry.object, now, "{name}");
    }
}

#[test]
fn a_late_event_is_ignored() {
    let mut entry = CacheEntry { object: GONE, resource_version: 10 };
    assert_eq!(entry.update(9, present(1, Health::Healthy)), None);
    assert_eq!(entry.object, GONE);
}

#[derive(Default)]
struct Changes(Mutex<Vec<Change>>);

impl OnChange for Changes {
    fn on_change(&self, change: Change) {
        lock(&self.0).push(change);
    }
}

/// A release that tracks the ConfigMap `shop/a`.
struct Fixture {
    server: FakeServer,
    objects: TrackedObjects,
    object: ObjectRef,
    changes: Arc<Changes>,
}

impl Fixture {
    fn start(tracking: Tracking) -> Self {
        let (api, server) = FakeServer::start();
        let changes = Arc::new(Changes::default());
        let cache = Arc::new(ObjectCache::new(api, WatchScope::EachNamespace, String::new()));
        let mut objects = TrackedObjects::new(cache, changes.clone(), Role::Managed);
        let object = testing::object_ref("v1", "ConfigMap", "shop", "a");
        objects.track(&object.resource, "shop", object.id, tracking);
        Self { server, objects, object, changes }
    }

    /// Answers the next list and the watch that follows it.
    async fn serve(&mut self, resource_version: &str, items: &[Value]) -> ResponseStream {
        self.server.next().await.reply(fake::list(resource_version, items));
        let stream = self.server.next().await.stream();
        self.objects.watches()[0].wait_for(|state| matches!(state, WatchState::Live)).await;
        stream
    }

    fn reply(&self, object: &Value) {
        self.objects.cache_reply(&self.object, &RawObject::parse(&json::bytes(object)).unwrap());
    }

    fn cached(&self) -> CachedObject {
        self.objects.last_seen(self.object.id).object
    }

    fn summary_of(&self, object: &Value) -> CachedObject {
        Present(RawObject::parse(&json::bytes(object)).unwrap().summary(&self.object.resource))
    }
}

fn config_map(resource_version: &str, message: &str) -> Value {
    let metadata = json!({"namespace": "shop", "name": "a", "resourceVersion": resource_version});
    json!({"metadata": metadata, "data": {"message": message}})
}

#[tokio::test(start_paused = true)]
async fn a_list_after_an_etcd_restore_replaces_the_entry() {
    let cases = [
        ("older content", "MODIFIED", Some(config_map("50", "restored")), Change::Content),
        ("other content at the same version", "MODIFIED", Some(config_map("901", "restored")), Change::Content),
        ("not created yet", "MODIFIED", None, Change::Content),
        ("not deleted yet", "DELETED", Some(config_map("50", "restored")), Change::Progress),
    ];
    for (name, last_event, restored, change) in cases {
        let mut fixture = Fixture::start(Tracking::Watch);
        let stream = fixture.serve("900", &[config_map("900", "one")]).await;
        stream.event(last_event, config_map("901", "two"));
        drop(stream);

        let request = fixture.server.next().await;
        lock(&fixture.changes.0).clear();
        request.reply(fake::list("60", restored.as_slice()));
        fixture.server.next().await;
        assert_eq!(fixture.cached(), restored.map_or(GONE, |object| fixture.summary_of(&object)), "{name}");
        assert_eq!(*lock(&fixture.changes.0), [change], "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_lower_reply_replaces_a_reply_but_not_an_event() {
    let unwatched = Fixture::start(Tracking::RepliesOnly);
    unwatched.reply(&config_map("900", "two"));
    unwatched.reply(&config_map("50", "one"));
    assert_eq!(unwatched.cached(), unwatched.summary_of(&config_map("50", "one")));

    let mut watched = Fixture::start(Tracking::Watch);
    let _stream = watched.serve("900", &[config_map("900", "two")]).await;
    watched.reply(&config_map("899", "one"));
    assert_eq!(watched.cached(), watched.summary_of(&config_map("900", "two")));
}

#[tokio::test(start_paused = true)]
async fn a_release_hears_when_the_kind_of_its_missing_object_returns() {
    let mut fixture = Fixture::start(Tracking::Watch);
    let stream = fixture.serve("10", &[config_map("10", "one")]).await;
    stream.event("DELETED", config_map("11", "one"));
    drop(stream);
    fixture.server.next().await.fail(404);
    fixture.objects.watches()[0].wait_for(|state| matches!(state, WatchState::Rejected(_))).await;
    lock(&fixture.changes.0).clear();

    let _stream = fixture.serve("20", &[]).await;
    assert_eq!(*lock(&fixture.changes.0), [Change::Content]);
}

#[tokio::test(start_paused = true)]
async fn namespaces_whose_short_hashes_collide_get_a_watch_each() {
    let resource = ApiResource::well_known("v1", "ConfigMap");
    let mut by_hash = HashMap::new();
    let collision = (0..).map(|n| format!("tenant-{n}")).find_map(|name| {
        let hash = watch_key(&resource, &Namespaces::One(name.clone()), Role::Managed).short() as u32;
        Some([by_hash.insert(hash, name.clone())?, name])
    });

    let mut fixture = Fixture::start(Tracking::RepliesOnly);
    for namespace in collision.unwrap() {
        let id = ObjectRef::new(resource.clone(), &namespace, "a").id;
        fixture.objects.track(&resource, &namespace, id, Tracking::Watch);
    }
    let watches = fixture.objects.watches();
    assert!(!Arc::ptr_eq(&watches[0], &watches[1]));
}
