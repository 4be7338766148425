//! Runs blocking work in turns with the async thread, so that the two never race.
//!
//! The work cannot simply run in place: a render waits for its lookups, which need the async thread. So it gets a
//! thread, which runs only while the async thread polls `offload`, and which hands the turn back whenever it would
//! wait.

use std::cell::RefCell;
use std::pin::pin;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::{Context, Poll, Waker};
use std::{future, panic, thread};

use tokio::runtime::Handle;

use crate::clock;
use crate::digest::Digest;

type Work = Box<dyn FnOnce() + Send>;

thread_local! {
    /// On the async thread: the threads that have no work. Starting one takes longer than most work does.
    static IDLE: RefCell<Vec<Sender<Work>>> = const { RefCell::new(Vec::new()) };
    /// On a thread that has work: how it takes turns.
    static TURNS: RefCell<Option<Turns>> = const { RefCell::new(None) };
}

struct Turns {
    /// Wakes the task that waits in `offload`.
    waker: Waker,
    /// Each turn begins with that task's waker.
    next: Receiver<Waker>,
    hand_back: Box<dyn Fn()>,
}

pub async fn offload<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (give_turn, next) = channel();
    let (end_turn, turn_ended) = channel();
    let runtime = Handle::current();
    let seed = Digest::random().short();
    let now = clock::now();
    let in_turns = move || {
        let _runtime = runtime.enter();
        let pending = end_turn.clone();
        let hand_back = Box::new(move || drop(pending.send(Poll::Pending)));
        TURNS.set(Some(Turns { waker: wait_for_turn(&next), next, hand_back }));
        let result = super::enter(seed, now, work);
        TURNS.set(None);
        end_turn.send(Poll::Ready(result)).ok();
    };
    let thread = IDLE.with_borrow_mut(Vec::pop).unwrap_or_else(start_thread);
    thread.send(Box::new(in_turns)).expect("an idle thread is alive");
    let result = future::poll_fn(move |context| {
        give_turn.send(context.waker().clone()).ok();
        turn_ended.recv().expect("offloaded work does not panic")
    })
    .await;
    IDLE.with_borrow_mut(|idle| idle.push(thread));
    result
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    let mut turns = TURNS.take().expect("only offloaded work blocks");
    loop {
        if let Poll::Ready(result) = future.as_mut().poll(&mut Context::from_waker(&turns.waker)) {
            TURNS.set(Some(turns));
            return result;
        }
        (turns.hand_back)();
        turns.waker = wait_for_turn(&turns.next);
    }
}

/// If the operator has crashed meanwhile, no turn will come. The thread then ends, without a panic's message.
fn wait_for_turn(next: &Receiver<Waker>) -> Waker {
    next.recv().unwrap_or_else(|_| panic::resume_unwind(Box::new(())))
}

fn start_thread() -> Sender<Work> {
    let (sender, queue) = channel::<Work>();
    let serve = move || queue.into_iter().for_each(|work| work());
    thread::Builder::new().stack_size(helm_chart::STACK_SIZE).spawn(serve).expect("a thread can be started");
    sender
}
