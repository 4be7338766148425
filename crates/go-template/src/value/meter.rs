//! Counts the bytes that values hold on this thread.
//!
//! Real charts allocate far more than they keep, so a limit on memory has to see frees, and `Drop` takes no context.
//! A render stays on one thread and reads only the change since it began, so values that cross threads at other
//! times do no harm.

use std::cell::Cell;

/// The reference counts and the allocator's rounding, for each allocation.
pub(super) const OVERHEAD: usize = 32;

thread_local! {
    static LIVE: Cell<usize> = const { Cell::new(0) };
}

pub(crate) fn reading() -> usize {
    LIVE.get()
}

pub(super) fn add(bytes: usize) {
    LIVE.set(LIVE.get().wrapping_add(bytes));
}

pub(super) fn remove(bytes: usize) {
    LIVE.set(LIVE.get().wrapping_sub(bytes));
}

/// Bytes that stay on the meter until this is dropped.
#[derive(Debug)]
pub(crate) struct Charge(usize);

impl Charge {
    pub(crate) fn new(bytes: usize) -> Charge {
        add(bytes);
        Charge(bytes)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        remove(self.0);
    }
}

/// A [`Charge`] whose size is a constant, and which therefore takes no room.
pub(super) struct FixedCharge<const BYTES: usize>(());

impl<const BYTES: usize> FixedCharge<BYTES> {
    pub(super) fn new() -> Self {
        add(BYTES);
        FixedCharge(())
    }
}

impl<const BYTES: usize> Drop for FixedCharge<BYTES> {
    fn drop(&mut self) {
        remove(BYTES);
    }
}
