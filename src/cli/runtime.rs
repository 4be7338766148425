//! The stack and the heap of commands that end by themselves, and render charts on the way.

use std::io;

use helm_chart::STACK_SIZE;

/// Does `work` on a stack that is large enough for a render.
///
/// It stays on this thread, because a second one would make every call of `malloc` take a lock.
pub fn with_stack<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    use_huge_pages();
    stacker::grow(STACK_SIZE, work)
}

/// Awaits `work` on such a stack. The runtime's blocking threads have one too.
pub fn block_on<F: Future>(work: impl FnOnce() -> F) -> io::Result<F::Output> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().thread_stack_size(STACK_SIZE).build()?;
    Ok(with_stack(|| runtime.block_on(work())))
}

/// Asks Linux to back the heap with huge pages. Over public charts, faulting in small pages one by one costs about 8%
/// of the processor time of `template`. Where huge pages are off, the heap works as before.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code)]
fn use_huge_pages() {
    const HUGE_PAGE: usize = 2 << 20;
    const HEAP: usize = 64 << 20;
    /// More than a new heap has free, so that it has to grow.
    const PROBE: usize = 120 << 10;

    // SAFETY: `mallopt` takes no pointer, and only sets thresholds, under the heap's lock.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_TOP_PAD, HEAP as libc::c_int);
    }
    let mut gap = std::hint::black_box(Vec::<u8>::with_capacity(PROBE));
    let gap_len = (gap.as_ptr().addr() + PROBE + 1).next_multiple_of(HUGE_PAGE) - gap.as_ptr().addr();
    // SAFETY: This advice changes neither the contents nor the protection of any page, whatever the range holds.
    unsafe { libc::madvise(gap.as_mut_ptr().wrapping_add(gap_len).cast(), HEAP - 2 * HUGE_PAGE, libc::MADV_HUGEPAGE) };
    // Nothing touches the gap, so it takes no memory. It makes the next allocation start in the first huge page.
    gap.reserve_exact(gap_len);
    std::mem::forget(std::hint::black_box(gap));
}
