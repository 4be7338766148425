//! The release's namespace. These requests use the operator's own rights.

use k8s_openapi::api::core::v1::Namespace;

use crate::cluster::{ApiContext, ObjectRef, Write};
use crate::json;
use crate::release::context::Context;
use crate::release::error::Error;
use crate::release::ownership::CREATED_FOR;

/// Creates the namespace unless it exists.
pub async fn create(ctx: &Context<'_>) -> Result<(), Error> {
    let api = &ctx.objects.cluster.api;
    let name = &ctx.options.location().namespace;
    let reference = ObjectRef::of_namespace(name);
    // The read comes first, so that an existing namespace needs no right to create one.
    if api.get(&reference).await.is_ok_and(|found| found.is_some()) {
        return Ok(());
    }
    let mut namespace = Namespace::default();
    namespace.metadata.name = Some(name.clone());
    namespace.metadata.annotations = Some([(CREATED_FOR.into(), ctx.options.location().to_string())].into());
    match api.create(&reference, json::bytes(&namespace), Write::Real).await {
        Err(error) if error.is(409) => Ok(()),
        created => Ok(created.map(drop).context("create the namespace", name)?),
    }
}

/// Whether the namespace is being deleted, or is gone. It is assumed not to be if the operator may not read it.
pub async fn is_terminating(ctx: &Context<'_>) -> Result<bool, Error> {
    let name = &ctx.options.location().namespace;
    let found = match ctx.objects.cluster.api.get_as::<Namespace>(&ObjectRef::of_namespace(name)).await {
        Err(error) if error.is_rejected() => return Ok(false),
        result => result.context("read the namespace", name)?,
    };
    let Some(namespace) = found else { return Ok(true) };
    Ok(namespace.status.and_then(|status| status.phase).as_deref() == Some("Terminating"))
}
