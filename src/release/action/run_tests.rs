//! Runs the chart's test hooks on the deployed revision, as `helm test` does. Its record holds how far they have come.

use std::collections::HashSet;
use std::time::Duration;

use tokio::time::Instant;

use super::step::hooks::{self, HookRunner};
use super::step::records;
use crate::cluster::ObjectId;
use crate::cluster::health::Health;
use crate::json;
use crate::release::context::Context;
use crate::release::error::{Error, ErrorClass};
use crate::release::history;
use crate::release::outcome::{DriftReport, Wait, WaitReason};
use crate::resource::{ReleaseEvent, Tested};
use crate::storage::{self, HookEvent, MAX_FAILURE_MESSAGE, Progress, Record, TestRun, TestState};
use crate::watches::{PREFIX, Settings};

/// How soon a test that the server has refused to create is tried again. A right or a quota may be on its way.
const RETRY_REFUSED: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq)]
enum Next {
    Start,
    Resume(Progress),
    Show(Tested),
}

/// Returns what the tests have shown so far, and the error that keeps them from going on, if a retry may get past it.
pub async fn run_tests(ctx: &mut Context<'_>, report: &mut DriftReport) -> (Tested, Option<Error>) {
    let history = ctx.storage.history();
    let last_run = history::last_test_run(&history);
    let revision = report.revision;
    let result = match next(last_run, ctx.options.settings, report.health.health, revision) {
        Next::Show(tested) => Ok(tested),
        Next::Start => Box::pin(start(ctx, report)).await,
        Next::Resume(progress) => Box::pin(resume(ctx, progress, report)).await,
    };
    match result {
        Ok(tested) => (tested, None),
        Err(error) => {
            let why = format!("the tests of revision {revision} will be tried again: {error}");
            (Tested::Unknown(json::shorten(ctx.events.redactor.text(&why), MAX_FAILURE_MESSAGE)), Some(error))
        }
    }
}

fn next(last_run: Option<&TestRun>, settings: &Settings, health: Health, revision: u32) -> Next {
    let is_requested = |run: &TestRun| {
        settings.reconcile_at.is_some() && run.request != TestRun::request_for(settings.reconcile_at.as_deref())
    };
    match last_run.filter(|run| !is_requested(run)).map(|run| &run.state) {
        Some(TestState::Running(progress)) if !settings.suspend => Next::Resume(progress.clone()),
        None if !settings.suspend && health == Health::Healthy => Next::Start,
        Some(ended @ (TestState::Passed(_) | TestState::Failed(_))) => Next::Show(describe(ended, revision)),
        _ if settings.suspend => Next::Show(Tested::Unknown(format!("no test runs while {PREFIX}suspend is set"))),
        _ => Next::Show(Tested::Unknown(format!("the tests wait until revision {revision} is healthy"))),
    }
}

fn describe(state: &TestState, revision: u32) -> Tested {
    match state {
        TestState::Running(_) => Tested::Unknown(format!("the tests of revision {revision} are running")),
        TestState::Passed(0) => Tested::Passed(format!("revision {revision} has no tests")),
        TestState::Passed(_) => Tested::Passed(format!("the tests of revision {revision} have passed")),
        TestState::Failed(why) => {
            Tested::Failed(format!("revision {revision}: {why}. To run the tests again, set {PREFIX}reconcile-at"))
        }
    }
}

async fn start(ctx: &mut Context<'_>, report: &mut DriftReport) -> Result<Tested, Error> {
    let mut record = records::load_verified(ctx, report.revision).await?;
    let count = hooks::in_order(record.content(), HookEvent::Test).len();
    let has_room = storage::check_state_fits(record.state.clone().unwrap_or_default(), count);
    let ended = match has_room {
        _ if count == 0 => TestState::Passed(0),
        Err(error) => TestState::Failed(error.to_string()),
        Ok(()) => {
            // The start is stored first, so that after a crash a running test is waited for and not replaced.
            let progress = Progress::start("");
            store(ctx, &mut record, TestState::Running(progress.clone())).await?;
            return resume(ctx, progress, report).await;
        }
    };
    let tested = describe(&ended, report.revision);
    store(ctx, &mut record, ended).await?;
    Ok(tested)
}

async fn resume(ctx: &mut Context<'_>, mut progress: Progress, report: &mut DriftReport) -> Result<Tested, Error> {
    let mut record = records::load_verified(ctx, report.revision).await?;
    // The message of a failed test may quote a Secret.
    ctx.renderer.documents_of(&record, &mut ctx.events.redactor).await?;
    ctx.renderer.register_looked_up(&record, &mut ctx.events.redactor).await?;
    let (content, state) = (record.content().clone(), record.state.clone().unwrap_or_default());
    let tests = hooks::in_order(&content, HookEvent::Test);
    let runner = HookRunner { state: &state, event: HookEvent::Test, is_first_install: false };
    let result = runner.run_in_order(ctx, &mut progress, &tests).await;
    let has_time_left = progress.hooks.last().is_some_and(|run| ctx.options.time_left(run.started).is_some());
    let result = match result {
        Err(error) if is_worth_waiting(&error) && has_time_left => {
            Ok(Some(Wait::at_most(RETRY_REFUSED, WaitReason::Hook, format!("cannot start a test: {error}"))))
        }
        result => result,
    };
    let ended = match result {
        Ok(None) => TestState::Passed(tests.len()),
        Ok(Some(wait)) => {
            store(ctx, &mut record, TestState::Running(progress)).await?;
            let again = wait.requeue_after.map(|delay| Instant::now() + delay);
            report.requeue_at = report.requeue_at.into_iter().chain(again).min();
            return Ok(Tested::Unknown(ctx.events.redactor.text(&wait.message)));
        }
        Err(error) if error.class().is_transient() => {
            store(ctx, &mut record, TestState::Running(progress)).await?;
            return Err(error);
        }
        Err(error) => {
            TestState::Failed(json::shorten(ctx.events.redactor.text(&error.to_string()), MAX_FAILURE_MESSAGE))
        }
    };

    // Once a test's object is deleted, only the record shows how it ended. So the progress is stored first.
    let to_delete = hooks::to_clean_up(&mut progress.clone(), HookEvent::Test, &tests);
    if !to_delete.is_empty() {
        store(ctx, &mut record, TestState::Running(progress)).await?;
        match hooks::delete_hooks(ctx, &to_delete).await {
            Err(error) if error.class().is_transient() => return Err(error),
            Err(error) => ctx.events.emit(ReleaseEvent::PruneFailed(error.to_string())).await,
            Ok(()) => {}
        }
    }
    let tested = describe(&ended, report.revision);
    store(ctx, &mut record, ended).await?;
    let own: HashSet<ObjectId> = state.baseline.ids().collect();
    ctx.objects.cache.retain(|id| own.contains(&id));
    ctx.events.emit(ReleaseEvent::TestsEnded(&tested)).await;
    Ok(tested)
}

fn is_worth_waiting(error: &Error) -> bool {
    error.class() == ErrorClass::NeedsClusterChange && error.request().is_some_and(|request| !request.source.is(422))
}

async fn store(ctx: &mut Context<'_>, record: &mut Record, state: TestState) -> Result<(), Error> {
    let stored = &mut record.state.get_or_insert_default().tests;
    let request = TestRun::request_for(ctx.options.settings.reconcile_at.as_deref())
        .or(stored.as_ref().and_then(|run| run.request));
    let run = Some(Box::new(TestRun { request, state }));
    if *stored != run {
        *stored = run;
        ctx.storage.store_state(record).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::Health::{Healthy, Progressing};
    use super::*;

    #[test]
    fn tests_run_once_on_a_healthy_revision_and_again_on_request() {
        let run = |state| Some(TestRun { request: TestRun::request_for(Some("old")), state });
        let [running, passed, failed] =
            [TestState::Running(Progress::default()), TestState::Passed(1), TestState::Failed("it broke".into())]
                .map(run);
        // The columns are the last run, reconcile-at, suspend, the health, and the start of the decision.
        let cases = [
            (&None, None, false, Healthy, "Start"),
            (&None, None, false, Progressing, "Show(Unknown(\"the tests wait"),
            (&None, None, true, Healthy, "Show(Unknown(\"no test runs"),
            (&running, Some("old"), false, Progressing, "Resume"),
            (&running, Some("old"), true, Healthy, "Show(Unknown"),
            (&running, Some("new"), false, Healthy, "Start"),
            (&passed, Some("old"), false, Progressing, "Show(Passed"),
            (&passed, Some("new"), false, Progressing, "Show(Unknown"),
            (&failed, None, false, Healthy, "Show(Failed(\"revision 3: it broke"),
            (&failed, Some("old"), true, Healthy, "Show(Failed"),
            (&failed, Some("new"), false, Healthy, "Start"),
        ];
        for (last_run, token, suspend, health, expected) in cases {
            let settings = Settings { reconcile_at: token.map(Into::into), suspend, ..Settings::default() };
            let decision = format!("{:?}", next(last_run.as_ref(), &settings, health, 3));
            assert!(decision.starts_with(expected), "{last_run:?} {token:?} {suspend} {health:?}: {decision}");
        }
    }
}
