//! Applies a chart's `crds/`. They are created before anything else, and never deleted.

use std::time::Duration;

use serde_json::Value;

use crate::cluster::{ApiContext, Catalog, Write};
use crate::manifest::Object;
use crate::release::context::Context;
use crate::release::error::Error;
use crate::release::objects::{Change, Objects, try_all};
use crate::release::options::ReleaseOptions;
use crate::release::outcome::{Wait, WaitReason};
use crate::release::ownership::ObjectRole;
use crate::release::patch::{ObjectBuilder, upgraded_crd};
use crate::sync::backoff;
use crate::watches::CrdPolicy;

/// Says what to wait for if the server does not serve the new kinds yet.
pub async fn install_crds(ctx: &mut Context<'_>, crds: &[Object]) -> Result<Option<Wait>, Error> {
    // A CRD can take megabytes to merge, so they are written one at a time.
    try_all(crds, |_, _| false, |crd| apply_crd(ctx.options, &ctx.objects, crd)).await.into_result()?;
    let first_unserved = |catalog: &Catalog| {
        crds.iter().flat_map(|crd| &crd.document.defines).find(|kind| !catalog.serves(&kind.api_version, &kind.kind))
    };
    let discovery = &ctx.objects.cluster.discovery;
    let mut catalog = discovery.catalog();
    if first_unserved(&catalog).is_some() {
        catalog = discovery.refresh(Duration::ZERO).await.context("read", "discovery")?;
    }
    let Some(kind) = first_unserved(&catalog) else {
        *ctx.crd_polls = 0;
        return Ok(None);
    };
    *ctx.crd_polls += 1;
    let delay = backoff(Duration::from_millis(200), Duration::from_secs(60), *ctx.crd_polls);
    let message = format!("waiting for the cluster to serve {} {}, which crds/ defines", kind.api_version, kind.kind);
    Ok(Some(Wait::at_most(delay, WaitReason::Crds, message)))
}

async fn apply_crd(options: &ReleaseOptions<'_>, objects: &Objects<'_>, crd: &Object) -> Result<(), Error> {
    let reference = &crd.reference;
    if options.watch.crds == CrdPolicy::Upgrade
        && let Some(live) = objects.get(reference).await?
    {
        let schema = objects.cluster.schema(&reference.resource).await;
        let wanted = crd.clone();
        let upgrade = move |_: ObjectBuilder, live: &Value| {
            Change::patch(&wanted.reference.resource, live, &upgraded_crd(&wanted.document, live, &schema))
        };
        // The versions, which are most of a CRD, are copied once more than in an ordinary merge.
        let bytes = |live| 2 * (live + crd.document.tree_size());
        if let Some(change) = objects.compute_with(reference, &live, bytes, upgrade).await? {
            objects.write(reference, change, Write::Real).await?;
        }
        return Ok(());
    }
    match objects.create(crd, ObjectRole::Crd, Write::Real).await {
        Err(error) if error.is(409) => Ok(()),
        created => created.map(drop),
    }
}
