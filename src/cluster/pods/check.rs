//! Follows the Pods of one workload for as long as it is not ready, and tells its release when the cause changes.

#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep, sleep_until};

use super::problem::Cause;
use super::reader::{PodProblem, PodReader, Urgency};
use super::workload::{self, Kind, Phase, Workload};
use crate::clock;
use crate::cluster::ApiResource;
use crate::cluster::health::{Health, HealthStatus};
use crate::cluster::object_cache::{Change, Subscriber};
use crate::cluster::summary::RawObject;
use crate::digest::Digest;
use crate::sync::{Task, backoff, lock};

/// A new Pod pulls its image and waits for its first probe. Most that are going to be ready are so by then, and are
/// never read.
const FIRST_DELAY_OF_ROLLOUT: Duration = Duration::from_secs(15);
/// A container that keeps crashing is down for only ten seconds at first, so the Pod must be read within those.
const FIRST_DELAY_OF_OUTAGE: Duration = Duration::from_secs(5);
/// A Job that restarts its container deletes the Pod when it gives up, so the Pod must be read before that.
const FIRST_DELAY_OF_JOB: Duration = Duration::from_secs(2);
const LONGEST_DELAY: Duration = Duration::from_secs(20);
/// The list of a workload with thousands of Pods is read less often than that of a small one.
const DELAY_PER_POD: Duration = Duration::from_millis(40);
/// A container with no readiness probe is ready between its crashes. Once one has crashed, the workload must stay ready
/// for this long to count as healthy.
const READY_AFTER_CRASH: Duration = Duration::from_secs(15);

/// Starts and stops the check on the Pods of one object, as the object changes.
pub struct PodChecks {
    reader: Arc<PodReader>,
    /// How long a cause may last before the workload is degraded.
    timeout: Duration,
    /// The health of the version before. `None` until one has been seen.
    last_health: Option<Health>,
    running: Option<(Arc<Check>, Task)>,
}

struct Check {
    reader: Arc<PodReader>,
    timeout: Duration,
    workload: Workload,
    /// The workload's kind as messages give it.
    kind: Box<str>,
    identity: Digest,
    /// When the workload was seen to become unready. `None` if it was so when the operator first saw it.
    began: Option<Timestamp>,
    state: Mutex<State>,
}

#[derive(Clone)]
struct State {
    activity: Activity,
    finding: Finding,
}

#[derive(Clone, Copy, PartialEq)]
enum Activity {
    Reading,
    /// The Job has failed, so one more read shows all that there will be.
    LastRead,
    /// The workload has been ready since then, after a crash.
    Confirming(Instant),
    Ended,
}

/// What is known about the Pods of a workload.
#[derive(Clone, Default, PartialEq)]
pub enum Finding {
    #[default]
    Nothing,
    /// The workload was unready when the operator first saw it, and its Pods have yet to be read. The status may name a
    /// cause that an earlier process found.
    Awaited,
    Problem {
        found: PodProblem,
        is_overdue: bool,
    },
}

impl PodChecks {
    pub fn new(reader: Arc<PodReader>, timeout: Duration) -> Self {
        Self { reader, timeout, last_health: None, running: None }
    }

    /// Takes in a version of the workload. `subscriber` is told whenever a read changes what `explain` gives.
    pub fn observe(
        &mut self,
        resource: &ApiResource,
        object: &RawObject,
        health: &HealthStatus,
        subscriber: &Subscriber,
    ) {
        let last_health = self.last_health.replace(health.health);
        let is_first_sight = last_health.is_none();
        if self.running.is_none() && health.health == Health::Healthy {
            return;
        }
        let phase = Phase::of(resource, object, health);
        let identity = || workload::identity(resource, object, health);
        self.running.take_if(|(check, _)| check.identity != identity() || !check.goes_on_in(phase));
        if self.running.is_some() || !matches!(phase, Phase::Unready | Phase::Failed) {
            return;
        }
        let Some(workload) = Workload::of(resource, object) else { return };
        // An edit never leads straight from healthy to unready, because its controller has first to see it.
        let first_delay = match (workload.kind, last_health) {
            (Kind::Job, _) => FIRST_DELAY_OF_JOB,
            (_, Some(Health::Healthy)) => FIRST_DELAY_OF_OUTAGE,
            _ => FIRST_DELAY_OF_ROLLOUT,
        };
        let state = State {
            activity: if phase == Phase::Failed { Activity::LastRead } else { Activity::Reading },
            finding: if is_first_sight { Finding::Awaited } else { Finding::Nothing },
        };
        let check = Arc::new(Check {
            reader: self.reader.clone(),
            timeout: self.timeout,
            workload,
            kind: resource.kind.as_str().into(),
            identity: identity(),
            began: (!is_first_sight).then(clock::now),
            state: Mutex::new(state),
        });
        self.running = Some((check.clone(), Task::spawn(check.follow(first_delay, subscriber.clone()))));
    }

    /// For a workload that is gone.
    pub fn stop(&mut self) {
        self.running = None;
    }

    pub fn finding(&self) -> Finding {
        self.running.as_ref().map(|(check, _)| lock(&check.state).finding.clone()).unwrap_or_default()
    }

    /// The workload's health, with the cause that its Pods show.
    pub fn explain(&self, health: HealthStatus) -> HealthStatus {
        let (Some((check, _)), Finding::Problem { found, is_overdue }) = (&self.running, self.finding()) else {
            return health;
        };
        let level = health.health.max(if is_overdue { Health::Degraded } else { Health::Progressing });
        let PodProblem { pod, problem, .. } = found;
        if check.workload.kind == Kind::Pod {
            return HealthStatus::of_pods(level, &check.kind, &pod, &problem.to_string(), None);
        }
        let rest = health.cause().unwrap_or("it has only just become ready again");
        HealthStatus::of_pods(level, &check.kind, &check.workload.name, &format!("Pod {pod}: {problem}"), Some(rest))
    }

    /// Reads the Pods at once. The future borrows nothing, so the cache need not stay locked.
    pub fn read_now(&self) -> impl Future<Output = ()> + use<> {
        let check = self.running.as_ref().map(|(check, _)| check.clone());
        async move {
            if let Some(check) = check {
                check.read(Urgency::Now).await;
            }
        }
    }
}

impl Check {
    /// Moves to the activity that the workload's new phase calls for. Returns false if this check is of no more use.
    fn goes_on_in(&self, phase: Phase) -> bool {
        let mut state = lock(&self.state);
        let has_crashed = state
            .finding
            .problem()
            .is_some_and(|found| matches!(found.problem.cause, Cause::Crash | Cause::OutOfMemory));
        state.activity = match (phase, state.activity) {
            (Phase::Failed, Activity::Ended) if state.finding.problem().is_some() => return true,
            (_, Activity::Ended) | (Phase::Done, _) => return false,
            (Phase::Unseen, activity) | (Phase::Ready, activity @ Activity::Confirming(_)) => activity,
            (Phase::Ready, _) if has_crashed => Activity::Confirming(Instant::now()),
            (Phase::Ready, _) => return false,
            (Phase::Unready, _) => Activity::Reading,
            (Phase::Failed, _) => Activity::LastRead,
        };
        true
    }

    async fn follow(self: Arc<Self>, first_delay: Duration, subscriber: Subscriber) {
        let mut rounds = 1;
        if self.began.is_some() {
            sleep(first_delay).await;
        }
        loop {
            let State { activity, finding: before } = lock(&self.state).clone();
            let mut pods = 0;
            match activity {
                Activity::Reading | Activity::LastRead => pods = self.read(Urgency::Background).await,
                Activity::Confirming(since) => self.confirm(since).await,
                Activity::Ended => return,
            }
            if lock(&self.state).finding != before {
                subscriber.on_change(Change::Progress);
            }
            sleep(backoff(first_delay, LONGEST_DELAY, rounds).max(DELAY_PER_POD * pods)).await;
            rounds = rounds.saturating_add(1);
        }
    }

    /// Forgets the crash if the workload stays ready.
    async fn confirm(&self, ready_since: Instant) {
        sleep_until(ready_since + READY_AFTER_CRASH).await;
        let mut state = lock(&self.state);
        if state.activity == Activity::Confirming(ready_since) {
            *state = State { activity: Activity::Ended, finding: Finding::Nothing };
        }
    }

    /// Updates the finding, and returns how many Pods it has read.
    async fn read(&self, urgency: Urgency) -> u32 {
        let is_last = lock(&self.state).activity == Activity::LastRead;
        let result = self.reader.read(&self.workload, urgency).await;
        let mut state = lock(&self.state);
        let earlier = state.finding.problem().cloned();
        let (found, pods) = match result {
            // A Job that has failed may have deleted its Pods, and a container may be running between two crashes.
            Ok(reading) if state.activity != Activity::Reading => (reading.problem.or(earlier.clone()), reading.pods),
            Ok(reading) => (reading.problem, reading.pods),
            Err(error) => {
                tracing::debug!(%error, workload = self.workload.name, "Cannot read the Pods of a workload");
                state.finding = earlier.map_or(Finding::Nothing, |found| self.judge(found, None));
                return 0;
            }
        };
        state.finding = found.map_or(Finding::Nothing, |found| self.judge(found, earlier.as_ref()));
        if is_last {
            state.activity = Activity::Ended;
        }
        pods
    }

    /// The Pod gives the time, so that it survives a restart of the operator. One cause that follows another counts from
    /// the first, and neither counts from before the workload got its template.
    fn judge(&self, found: PodProblem, earlier: Option<&PodProblem>) -> Finding {
        let now = clock::now();
        // A long rollout always has some Pod that is still starting, and each of them gets its own time for that.
        let earlier = earlier.filter(|earlier| earlier.pod == found.pod || found.problem.cause.is_exit());
        let of_pod = found.since.unwrap_or(now).max(self.began.unwrap_or(Timestamp::MIN));
        let since = of_pod.min(earlier.and_then(|earlier| earlier.since).unwrap_or(now));
        let is_overdue = Duration::try_from(now.duration_since(since)).is_ok_and(|lasted| lasted >= self.timeout);
        Finding::Problem { found: PodProblem { since: Some(since), ..found }, is_overdue }
    }
}

impl Finding {
    fn problem(&self) -> Option<&PodProblem> {
        match self {
            Self::Problem { found, .. } => Some(found),
            Self::Nothing | Self::Awaited => None,
        }
    }
}
