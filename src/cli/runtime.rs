//! Threads for commands that end by themselves, and render charts on the way.

use std::{io, panic, thread};

use helm_chart::STACK_SIZE;

/// Does `work` on a thread that has the stack for a render.
pub fn with_stack<T: Send>(work: impl FnOnce() -> T + Send) -> io::Result<T> {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    share_one_heap();
    thread::scope(|scope| {
        let worker = thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, work)?;
        Ok(worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
    })
}

/// Awaits `work` on such a thread. The runtime's blocking threads have that stack too.
pub fn block_on<F: Future<Output: Send>>(work: impl FnOnce() -> F + Send) -> io::Result<F::Output> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().thread_stack_size(STACK_SIZE).build()?;
    with_stack(|| runtime.block_on(work()))
}

/// glibc would give the new thread a heap of its own, and grow that with a system call for each page. Over public
/// charts, that costs 5% of the processor time of `template`.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code)]
fn share_one_heap() {
    // SAFETY: `mallopt` takes no pointer, and only sets thresholds, under the heap's lock.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_TOP_PAD, 16 << 20);
    }
}
