//! One life of the operator's process. It has a runtime of its own, so dropping it stops every task at once, as a crash
//! does.

use std::cell::Cell;
use std::io;
use std::panic;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Once};
use std::time::Duration;

use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::seams;
use super::server::{Reply, Request, time_of_day};
use crate::cluster::{Api, Client, ClientOptions};
use crate::controller::{Operator, Options};
use crate::memory::Budget;
use crate::watches;

pub const RECONCILE_PERIOD: Duration = Duration::from_secs(300);

/// The server answers one request in this time. A paused clock moves only when every task waits, so by then the
/// operator has sent all that it can.
const LATENCY: Duration = Duration::from_millis(1);

thread_local! {
    static HAS_PANICKED: Cell<bool> = const { Cell::new(false) };
}

/// A request that waits for its reply. Dropping it breaks the connection.
pub struct Call {
    pub request: Request,
    pub reply: oneshot::Sender<Reply>,
}

pub struct Process {
    runtime: Runtime,
    seed: u64,
    operator: JoinHandle<()>,
    incoming: mpsc::UnboundedReceiver<Call>,
    waiting: Vec<Call>,
}

impl Process {
    /// `wait` is the key of watches.yaml.
    pub fn start(seed: u64, wait: bool, memory_budget: Arc<Budget>) -> Self {
        notice_panics();
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let (calls, incoming) = mpsc::unbounded_channel();
        let operator = runtime.spawn(operate(calls, wait, memory_budget));
        Self { runtime, seed, operator, incoming, waiting: Vec::new() }
    }

    /// Lets the operator work from `now` until it waits for a reply, or for `limit`. Returns how long that took.
    pub fn run(&mut self, now: Duration, limit: Duration) -> Duration {
        let Self { runtime, seed, incoming, waiting, .. } = self;
        let _runtime = runtime.enter();
        let started = Instant::now();
        let collect_calls = async {
            if waiting.is_empty() {
                let Ok(Some(call)) = timeout(limit, incoming.recv()).await else { return };
                waiting.push(call);
            }
            sleep(LATENCY).await;
            waiting.extend(std::iter::from_fn(|| incoming.try_recv().ok()));
        };
        seams::enter(*seed, time_of_day(now), || runtime.block_on(collect_calls));
        started.elapsed()
    }

    /// Picks one of the waiting requests. They are sorted first, because the order in which they came may be that of
    /// one of the operator's hash maps.
    pub fn take_call(&mut self, random: &mut TestRng) -> Option<Call> {
        if self.waiting.is_empty() {
            return None;
        }
        self.waiting.sort_by(|a, b| a.request.line.cmp(&b.request.line));
        Some(self.waiting.remove(random.random_range(0..self.waiting.len())))
    }

    pub fn has_exited(&self) -> bool {
        self.operator.is_finished()
    }

    /// Whether a task has panicked since the last call.
    pub fn has_panicked(&self) -> bool {
        HAS_PANICKED.take()
    }
}

/// Returns if the operator cannot start, as when its first request fails.
async fn operate(calls: mpsc::UnboundedSender<Call>, wait: bool, memory_budget: Arc<Budget>) {
    let mut watches = watches::load(Path::new("src/simulation/watches.yaml")).unwrap().watches;
    watches[0].wait = wait;
    let options = Options {
        namespaces: Vec::new(),
        shard: String::new(),
        own_namespace: "operator".into(),
        period: RECONCILE_PERIOD,
        workers: 4,
        memory_budget,
        hide_overrides: false,
        notifier: None,
    };
    let (_stop, stopping) = watch::channel(false);
    if let Ok(operator) = Operator::connect(client(calls), watches, options).await {
        operator.run(&AtomicBool::new(false), stopping).await.ok();
    }
}

fn client(calls: mpsc::UnboundedSender<Call>) -> Api {
    let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
        let calls = calls.clone();
        async move {
            let (head, body) = request.into_parts();
            let request = Request::new(&head, &body.collect_bytes().await.unwrap());
            let (reply, replied) = oneshot::channel();
            calls.send(Call { request, reply }).ok();
            replied.await.map_err(|_| io::Error::from(io::ErrorKind::ConnectionReset))
        }
    });
    let url = http::Uri::from_static("https://simulation.test");
    Api::from_client(Client::new(service, "default"), &url, ClientOptions::default())
}

/// The operator survives a panic in a reconcile and tries again, so no request would show one.
fn notice_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            HAS_PANICKED.set(true);
            print(info);
        }));
    });
}
