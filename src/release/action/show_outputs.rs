//! Brings `status.outputs` up to date with the deployed revision's objects.

use super::step::records;
use crate::release::context::Context;
use crate::release::desired::Desired;
use crate::release::error::Error;
use crate::release::history;
use crate::release::outputs::{self, Outputs};
use crate::resource::ReleaseEvent;

/// Drift correction must have run, so that the cache knows the objects. `desired` is `None` if the inputs are invalid.
pub async fn show_outputs(ctx: &mut Context<'_>, desired: Option<&Desired>) -> Result<(), Error> {
    let history = ctx.storage.history();
    let Some(deployed) = history::deployed(&history) else { return Ok(()) };
    let Some(state) = &deployed.state else { return Ok(()) };
    let results = Outputs::of(ctx.options.watch, ctx.objects.cache, state);
    let status = ctx.status.current();
    if results.digest(outputs::hash(status.outputs())) == status.outputs_digest() {
        return Ok(());
    }
    let mut addresses = String::new();
    if !results.is_empty() {
        // The Secret of `values-from` may have changed, and then nothing knows which of the old values to mask.
        let has_same_secrets = |desired: &Desired| {
            desired.inputs.content == state.inputs.content
                || (desired.values_from.is_some() && desired.values_from == state.values_from)
        };
        if state.used_values_from && !desired.is_some_and(has_same_secrets) {
            return Ok(());
        }
        let record = records::load_verified(ctx, deployed.revision).await?;
        let documents = ctx.renderer.documents_of(&record, &mut ctx.events.redactor).await?;
        ctx.renderer.register_looked_up(&record, &mut ctx.events.redactor).await?;
        addresses = outputs::addresses(&documents, &ctx.options.location().namespace);
    }
    let (shown, failures) = results.masked(&ctx.events.redactor.without_those_in(&addresses));
    if !failures.is_empty() {
        ctx.events.emit(ReleaseEvent::OutputsFailed(&failures)).await;
    }
    let digest = results.digest(outputs::hash(&shown));
    ctx.status.set_outputs(shown, digest);
    Ok(())
}
