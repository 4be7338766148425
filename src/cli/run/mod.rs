//! `helm-operator run`: the process around the controller.
//!
//! Reconciles share one async thread, and render on blocking ones. The Lease, probes and metrics have a thread of their
//! own, so that they never queue behind work.

mod args;

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::BoxFuture;
use http::StatusCode;
use tokio::runtime::{Builder, Handle};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;

pub use args::Args;

use super::{Failure, Outcome};
use crate::cluster::lease::Elector;
use crate::cluster::review::Reviewer;
use crate::cluster::{Api, ClientOptions, WriteFence};
use crate::controller::Operator;
use crate::telemetry::server::{self, Endpoint, Guard, Server};
use crate::telemetry::{log, tls};
use crate::watches::{self, Watch};

/// How long running reconciles get to finish after a signal. The next leader resumes those that do not.
const GRACE: Duration = Duration::from_secs(5);
/// How long after a signal the process exits, even if the Lease is not released yet. Scaffolded Deployments have
/// `terminationGracePeriodSeconds: 10`, after which the kubelet kills it.
const EXIT_DEADLINE: Duration = Duration::from_secs(8);

pub fn run(args: Args) -> Outcome {
    crate::memory::allocator::configure();
    log::init(args.log_format());
    let thread =
        std::thread::Builder::new().name("controller".into()).stack_size(helm_chart::STACK_SIZE).spawn(move || {
            let side =
                Builder::new_multi_thread().worker_threads(1).thread_name("lease-and-probes").enable_all().build()?;
            let main = Builder::new_current_thread()
                .thread_stack_size(helm_chart::STACK_SIZE)
                .thread_name("render")
                .enable_all()
                .build()?;
            let result = main.block_on(operate(args, side.handle()));
            // The process does not wait for a running render, because nothing would use its result.
            main.shutdown_background();
            side.shutdown_background();
            result
        })?;
    Ok(match thread.join().unwrap_or_else(|_| Err("the controller panicked".into())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!(%error, "Cannot run");
            ExitCode::FAILURE
        }
    })
}

async fn operate(args: Args, side: &Handle) -> Result<(), Failure> {
    let mut signals = Signals([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "Starting helm-operator");
    args.warn_of_deprecations();
    let (stop, stopping) = watch::channel(false);
    let mut work = std::pin::pin!(serve(&args, side, stopping));
    tokio::select! {
        result = &mut work => return result,
        () = signals.next() => tracing::info!("Stopping"),
    }
    stop.send_replace(true);
    tokio::select! {
        result = timeout(EXIT_DEADLINE, work) => result.unwrap_or(Ok(())),
        () = signals.next() => Err("stopped by a second signal".into()),
    }
}

struct Signals([Signal; 2]);

impl Signals {
    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

async fn serve(args: &Args, side: &Handle, stopping: watch::Receiver<bool>) -> Result<(), Failure> {
    let lease = args.lease()?;
    let metrics_address = args.metrics_address()?;
    let watches = load_watches(args)?;
    let mut stopped = stopping.clone();
    let config = tokio::select! {
        login = args.cluster.log_in() => login?.config,
        _ = stopped.wait_for(|stop| *stop) => return Ok(()),
    };
    let fence = WriteFence::default();
    let ready = Arc::new(AtomicBool::new(false));
    let api = Api::new(
        config.clone(),
        ClientOptions { qps: args.kube_api_qps, fence: fence.clone(), ..ClientOptions::default() },
    )?;
    let options = args.options(api.default_namespace())?;
    // The Lease's client must have its connections on the side thread, and a request must fail in time to be tried again.
    let side_api = side
        .spawn(async {
            Api::new(config, ClientOptions { timeout: Duration::from_secs(4), ..ClientOptions::default() })
        })
        .await??;

    let bind = |address: &str| server::bind(address).map_err(|error| format!("cannot listen on {address}: {error}"));
    if let Some(listener) = bind(&args.health_probe_bind_address)? {
        side.spawn(
            Server { listener, endpoint: Endpoint::Probes { ready: ready.clone() }, tls: None, http2: false }.serve(),
        );
    }
    if let Some(listener) = bind(metrics_address)? {
        let guard = args.metrics_require_rbac.then(|| Box::new(Reviewer::new(side_api.clone())) as Box<dyn Guard>);
        let tls = args.metrics_secure.then(|| tls::acceptor(args.enable_http2)).transpose()?;
        side.spawn(Server { listener, endpoint: Endpoint::Metrics { guard }, tls, http2: args.enable_http2 }.serve());
    }

    let operator = tokio::select! {
        operator = Operator::connect(api, watches, options) => operator?,
        _ = stopped.wait_for(|stop| *stop) => return Ok(()),
    };
    let Some((namespace, name)) = lease else { return run_until_stopped(operator, &ready, stopping).await };

    let (elected, is_elected) = oneshot::channel();
    let (resign, resigned) = oneshot::channel();
    let mut election =
        side.spawn(lead(Elector::new(side_api, &namespace, &name, fence), ready.clone(), elected, resigned));
    let work = async {
        let is_leader = tokio::select! {
            elected = is_elected => elected.is_ok(),
            _ = stopped.wait_for(|stop| *stop) => false,
        };
        if is_leader { run_until_stopped(operator, &ready, stopping).await } else { Ok(()) }
    };
    let result = tokio::select! {
        result = work => result,
        _ = &mut election => return Err("leader election lost".into()),
    };
    drop::<oneshot::Sender<()>>(resign);
    election.await?;
    result
}

/// Reconciles that outlast the grace are cancelled, so that none runs once the Lease is released.
async fn run_until_stopped(
    operator: Operator,
    ready: &AtomicBool,
    stopping: watch::Receiver<bool>,
) -> Result<(), Failure> {
    let mut stopped = stopping.clone();
    let grace = async {
        // The sender lives for as long as this runs.
        let _ = stopped.wait_for(|stop| *stop).await;
        tokio::time::sleep(GRACE).await;
    };
    tokio::select! {
        result = operator.run(ready, stopping) => result?,
        () = grace => tracing::warn!("Cancelled the reconciles that were still running; the next start resumes them"),
    }
    Ok(())
}

impl Guard for Reviewer {
    fn admit(&self, token: String) -> BoxFuture<'_, StatusCode> {
        Box::pin(self.authorize(token))
    }
}

/// Takes the Lease and holds it until `resigned`. It ends early only if the Lease is lost.
async fn lead(
    mut elector: Elector,
    ready: Arc<AtomicBool>,
    elected: oneshot::Sender<()>,
    resigned: oneshot::Receiver<()>,
) {
    let term = async {
        // A standby is ready, or a rollout would wait for it while it waits for the old Pod's Lease.
        elector.acquire(|| ready.store(true, Ordering::Relaxed)).await;
        // The other end has gone only if the process is stopping.
        let _ = elected.send(());
        elector.hold().await;
    };
    tokio::select! {
        () = term => return,
        _ = resigned => {}
    }
    if let Err(error) = elector.release().await {
        tracing::warn!(%error, "Cannot release the Lease; it will run out");
    }
}

fn load_watches(args: &Args) -> Result<Vec<Watch>, Failure> {
    let loaded = watches::load(&args.watches_file)?;
    for warning in &loaded.warnings {
        tracing::warn!("{warning}");
    }
    crate::memory::allocator::trim();
    Ok(loaded.watches)
}
