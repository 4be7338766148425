//! The operator and its server, and the passing of time: one request is answered at a time, and then the rules are
//! checked.

use std::sync::Arc;
use std::time::Duration;

use proptest::test_runner::TestRng;
use serde_json::json;

use super::actions::{self, User};
use super::network::{Failure, Network};
use super::process::{Call, Process};
use super::rules::{Rule, Rules, Verdict};
use super::scenario::Scenario;
use super::server::{Actor, Key, Kind, Refusal, Server};
use super::{app, ending, seams};
use crate::memory::{Budget, MIB};

/// How long the kubelet takes to start the operator again after it has died.
const RESTART_DELAY: Duration = Duration::from_secs(3);
/// No scenario needs nearly this many, so an operator that sends more is in a loop.
const MAX_REQUESTS: usize = 10_000;

pub struct World {
    pub server: Server,
    pub network: Network,
    pub memory_budget: Arc<Budget>,
    pub rules: Rules,
    /// Each step, request and change of a controller, with its time.
    pub trace: Vec<(Duration, String)>,
    /// How many requests there have been, apart from those that an idle operator makes too.
    pub requests: usize,
    scenario: Scenario,
    operator: OperatorState,
    /// Picks among the requests that wait at the same time.
    order: TestRng,
    /// The requests that never get a reply.
    hung: Vec<Call>,
}

enum OperatorState {
    Running(Process),
    Down { until: Duration },
}

impl World {
    pub fn new(scenario: &Scenario) -> Self {
        let mut server = Server::default();
        let mut user = User(&mut server.store);
        user.create(&Key::new(Kind::Namespace, "", app::NAMESPACE), json!({}));
        user.create(&app::site_key(), json!({"data": {"region": "east"}}));
        Self {
            server,
            network: Network::default(),
            memory_budget: Budget::new(48 * MIB),
            rules: Rules::default(),
            trace: Vec::new(),
            requests: 0,
            scenario: scenario.clone(),
            operator: OperatorState::Down { until: Duration::ZERO },
            order: seams::generator(scenario.seed, "order"),
            hung: Vec::new(),
        }
    }

    /// Runs the whole scenario, or up to the first broken rule.
    pub fn run(&mut self) -> Verdict {
        for step in self.scenario.steps.clone() {
            actions::perform(self, step.action);
            self.wait(step.pause)?;
        }
        ending::check(self)
    }

    pub fn wait(&mut self, length: Duration) -> Verdict {
        let end = self.now() + length;
        self.advance_server()?;
        while self.now() < end {
            self.run_operator(self.server.next_timer().map_or(end, |timer| timer.min(end)))?;
            self.advance_server()?;
        }
        Ok(())
    }

    pub fn stop_operator(&mut self, downtime: Duration) {
        self.operator = OperatorState::Down { until: self.now() + downtime };
    }

    pub fn note(&mut self, line: String) {
        self.trace.push((self.now(), line));
    }

    fn now(&self) -> Duration {
        self.server.store.now
    }

    /// The rules see the changes so far before the controllers add theirs, so that they judge the state of that moment.
    fn advance_server(&mut self) -> Verdict {
        self.rules.check(&self.server.store)?;
        let version = self.server.store.resource_version();
        self.server.advance();
        for change in self.server.store.changes_since(version).iter().filter(|change| change.actor == Actor::Kubernetes)
        {
            let what = change.after.as_ref().map_or("is gone".into(), |object| object["status"].to_string());
            self.trace.push((self.server.store.now, format!("-- {} {what}", change.key)));
        }
        self.rules.check(&self.server.store)
    }

    /// Lets time pass until `limit`, or until one request has been answered.
    fn run_operator(&mut self, limit: Duration) -> Verdict {
        let now = self.now();
        match &mut self.operator {
            OperatorState::Down { until } if now < *until => self.server.store.now = limit.min(*until),
            OperatorState::Down { .. } => {
                self.operator = OperatorState::Running(Process::start(
                    self.scenario.seed,
                    self.scenario.wait,
                    self.memory_budget.clone(),
                ));
                self.note("-- the operator starts".into());
            }
            OperatorState::Running(process) => {
                self.server.store.now += process.run(now, limit - now);
                Rule::NoPanic.require(!process.has_panicked(), || "the operator panicked".into())?;
                if process.has_exited() {
                    self.stop_operator(RESTART_DELAY);
                } else if let Some(call) = process.take_call(&mut self.order) {
                    self.answer(call);
                }
            }
        }
        Rule::RequestsCease.require(self.requests <= MAX_REQUESTS, || format!("it has sent {MAX_REQUESTS} requests"))
    }

    fn answer(&mut self, call: Call) {
        let request = &call.request;
        self.requests += usize::from(!ending::is_routine(request));
        let Some(failure) = self.network.failure_of(request) else {
            let reply = self.server.handle(request);
            self.note(format!("{} {}", reply.status().as_str(), request.line));
            call.reply.send(reply).ok();
            return;
        };
        self.note(format!("{failure:?}: {}", request.line));
        if matches!(failure, Failure::AppliedWithError | Failure::AppliedWithReset | Failure::AppliedWithCrash) {
            self.server.handle(request);
        }
        match failure {
            Failure::Error | Failure::AppliedWithError => drop(call.reply.send(Refusal::Internal.into())),
            Failure::Throttle => drop(call.reply.send(Refusal::TooManyRequests.into())),
            Failure::Reset | Failure::AppliedWithReset => drop(call),
            Failure::Hang => self.hung.push(call),
            Failure::AppliedWithCrash => self.stop_operator(RESTART_DELAY),
        }
    }
}
