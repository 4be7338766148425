//! What `Objects` does when another writer gets between its read and its write.

use std::sync::Arc;

use super::*;
use crate::cluster::WatchScope;
use crate::cluster::fake::FakeServer;
use crate::cluster::object_cache::Role;
use crate::testing;
use crate::watches::Settings;

const COLLECTION: &str = "/api/v1/namespaces/shop/configmaps";
const OBJECT: &str = "/api/v1/namespaces/shop/configmaps/a";

/// Runs `client` on the ConfigMap `a`, while `script` answers its requests.
async fn run<T>(client: impl AsyncFnOnce(&Objects, &Object) -> T, script: impl AsyncFnOnce(&mut FakeServer)) -> T {
    let (api, mut server) = FakeServer::start();
    let (cluster, ()) = tokio::join!(Cluster::connect(api.clone(), WatchScope::WholeCluster, String::new()), async {
        for _discovery_request in 0..3 {
            server.next().await.reply(json!({}));
        }
    });
    let cluster = cluster.unwrap();
    let watch = testing::watch(json!({}));
    let settings = Settings::default();
    let options = ReleaseOptions::new(&watch, &settings, testing::location(), testing::ownership().owner, "uid".into());
    let mut cache = TrackedObjects::new(cluster.object_cache.clone(), Arc::new(()), Role::Managed);
    let objects = Objects::new(&options, &cluster, api, &mut cache);
    let object = testing::named_object("ConfigMap", "a");
    tokio::join!(client(&objects, &object), script(&mut server)).0
}

fn owned_by(release: &str, resource_version: &str) -> Value {
    json!({"metadata": {
        "name": "a", "namespace": "shop", "resourceVersion": resource_version,
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {"meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": "shop"},
    }})
}

async fn create(objects: &Objects<'_>, object: &Object) -> Result<Applied, Error> {
    let options = ApplyOptions {
        write: Write::Real,
        strategy: Strategy::Merge,
        existence: Existence::Absent,
        unowned: Unowned::Refuse,
        may_recreate: false,
    };
    objects.apply(&MergeInput::new(object, &Default::default(), [].iter()), options).await
}

async fn delete(objects: &Objects<'_>, object: &Object) -> Result<Deleted, Error> {
    objects.delete(&object.reference, DeletePolicy::Delete).await
}

#[tokio::test(start_paused = true)]
async fn an_object_that_another_release_creates_first_is_not_overwritten() {
    let result = run(create, async |server| {
        server.expect(&format!("POST {COLLECTION}")).await.fail(409);
        server.expect(&format!("GET {OBJECT}")).await.reply(owned_by("other", "1"));
    })
    .await;
    assert!(matches!(result, Err(Error::OwnershipConflict { .. })), "{result:?}");
}

#[tokio::test(start_paused = true)]
async fn an_object_that_changes_owner_during_its_deletion_stays() {
    let result = run(delete, async |server| {
        server.expect(&format!("GET {OBJECT}")).await.reply(owned_by("db", "1"));
        let deletion = server.expect(&format!("DELETE {OBJECT}")).await;
        assert_eq!(
            deletion.body,
            json!({"preconditions": {"resourceVersion": "1"}, "propagationPolicy": "Background"})
        );
        deletion.fail(409);
        server.expect(&format!("GET {OBJECT}")).await.reply(owned_by("other", "2"));
    })
    .await;
    assert_eq!(result.unwrap(), Deleted::No);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_keeps_conflicting_gives_up_after_five_attempts() {
    let result = run(delete, async |server| {
        for _ in 0..5 {
            server.expect(&format!("GET {OBJECT}")).await.reply(owned_by("db", "1"));
            server.expect(&format!("DELETE {OBJECT}")).await.fail(409);
        }
    })
    .await;
    assert!(result.as_ref().is_err_and(|error| error.is(409)), "{result:?}");
}

#[tokio::test(start_paused = true)]
async fn a_null_is_sent_in_an_update_unless_that_is_forbidden() {
    let live = owned_by("db", "1");
    let mut wanted = live.clone();
    wanted["spec"] = json!({"limit": null});
    let patch = async |objects: &Objects<'_>, object: &Object| {
        let change = Change::patch(&object.reference.resource, &live, &wanted).unwrap();
        objects.write(&object.reference, change, Write::Real).await.is_ok()
    };
    let script = async |server: &mut FakeServer| {
        let update = server.expect(&format!("PUT {OBJECT}")).await;
        assert_eq!(update.body, wanted);
        update.fail(403);
        server.expect(&format!("PATCH {OBJECT}")).await.echo("2");
    };
    assert!(run(patch, script).await);
}
