//! Records the wanted inputs on a deployed revision that already matches them. No revision is made, and no hook runs.

use std::collections::BTreeSet;

use super::{crds, hooks, preflight, prune};
use crate::digest::Digest;
use crate::release::compare::Hooks;
use crate::release::context::Context;
use crate::release::desired::Desired;
use crate::release::error::Error;
use crate::release::limits;
use crate::release::outcome::Flow;
use crate::release::replay::Match;
use crate::resource::{ConditionType, ReleaseEvent, Status};
use crate::storage::{Baseline, HookEvent, Operation, Record, TestRun, TestState};

/// A record that the status does not verify is adopted.
pub async fn keep_revision(
    ctx: &mut Context<'_>,
    desired: &Desired,
    mut record: Record,
    same: Match,
) -> Result<Flow, Error> {
    let rendered = &same.rendered;
    let dependencies = rendered.dependencies.as_deref();
    limits::check_revision(&rendered.objects, &rendered.content.hooks, dependencies, &BTreeSet::new())?;
    let is_adoption = !ctx.status.current().is_verified(&record);
    if is_adoption {
        limits::check_external_objects(
            ctx.status.current(),
            ctx.options.ownership.external_objects(&rendered.objects),
        )?;
        preflight::check_adoption(ctx.options, &ctx.objects, &rendered.objects).await?;
    }
    if let Some(wait) = crds::install_crds(ctx, &rendered.crds).await? {
        return Ok(wait.into());
    }

    let before = record.state.clone();
    if is_adoption {
        reset_state(&mut record);
        record.state.get_or_insert_default().tests = tests_in_status(&ctx.status.resource.observed().status, &record);
    }
    let state = record.state.get_or_insert_default();
    let has_new_content = state.inputs.content != desired.inputs.content;
    let has_failure = state.failure.is_some();
    desired.record_in(state);
    state.dependencies.clone_from(&rendered.dependencies);
    state.used_values_from |= !ctx.options.settings.values_from.is_empty();

    if is_adoption {
        let external = ctx.options.ownership.external_objects(&rendered.objects);
        update_content(&mut record, same);
        ctx.status.checkpoint(&record, external).await?;
        ctx.storage.store(&mut record).await?;
        ctx.events.emit(ReleaseEvent::Adopted { release: ctx.options.location(), revision: record.revision() }).await;
    } else if has_new_content {
        update_content(&mut record, same);
        ctx.storage.store(&mut record).await?;
    } else if record.state != before {
        ctx.storage.store_state(&mut record).await?;
    }
    if has_failure {
        prune::clear_failure(ctx, record.revision()).await?;
    }
    Ok(Flow::Continue(()))
}

/// Drops what an unverified record claims about its objects, so that drift correction checks all of them.
fn reset_state(record: &mut Record) {
    let operation = if record.is_install() { Operation::Install } else { Operation::Upgrade };
    let state = record.state.get_or_insert_default();
    state.operation = operation;
    state.salt = Digest::random();
    let unfinished = std::mem::take(&mut state.baseline.unfinished);
    state.baseline = Baseline::default();
    // This claim can only make the release look worse, and a Job that has failed must not pass for complete.
    state.baseline.unfinished = unfinished;
    state.progress = None;
}

/// `helm test` stores the record again without our state. Its tests must not make ours run a second time, beside them.
fn tests_in_status(status: &Status, record: &Record) -> Option<Box<TestRun>> {
    let tested = status
        .condition(ConditionType::Tested)
        .filter(|_| status.deployed_release().is_some_and(|it| it.revision == Some(record.revision())))?;
    let state = if tested.is_true() {
        TestState::Passed(hooks::in_order(record.content(), HookEvent::Test).len())
    } else if tested.is_false() {
        TestState::Failed("an earlier run of the tests has failed".into())
    } else {
        return None;
    };
    Some(Box::new(TestRun { request: TestRun::request_for(status.last_handled_reconcile_at()), state }))
}

/// Makes `helm get` show the wanted chart and values. The manifest stays, with its generated values.
fn update_content(record: &mut Record, Match { rendered, hooks, is_exact }: Match) {
    let content = record.content_mut();
    content.chart = rendered.content.chart;
    content.config = rendered.content.config;
    if hooks == Hooks::Rendered {
        content.hooks = rendered.content.hooks;
    }
    // Otherwise the notes and the draws would have a password other than the one in the manifest.
    if is_exact {
        content.notes = rendered.content.notes;
        content.draws = rendered.content.draws;
    }
}
