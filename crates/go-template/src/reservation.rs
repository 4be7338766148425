//! Tells the host how much memory a render needs, as that need grows.

use std::cell::Cell;

use crate::{Error, Host};

/// The least that a reservation grows by, and the stack that counts as touched beyond the deepest frame so far.
const STEP: usize = 16 << 10;

// A `Budget` has no lifetime under which it could borrow the host, and many functions are handed only the budget.
scoped_tls_hkt::scoped_thread_local!(static HOST: for<'a> &'a (dyn Host + 'a));

/// Runs `work` with `host` as the one that reservations on this thread ask.
pub(crate) fn with_host<T>(host: &dyn Host, work: impl FnOnce() -> T) -> T {
    HOST.set(host, work)
}

/// The memory that the host has granted. It never shrinks, because freed heap and touched stack stay with the process.
#[derive(Debug)]
pub(crate) struct Reservation {
    heap: Cell<usize>,
    stack: Cell<usize>,
    stack_start: usize,
}

impl Reservation {
    /// A reservation that has to ask for everything.
    pub(crate) fn empty() -> Reservation {
        Reservation { heap: Cell::new(0), stack: Cell::new(0), stack_start: stack_position() }
    }

    /// A reservation that never asks, as long as the heap stays within `limit`.
    pub(crate) fn granted(limit: usize) -> Reservation {
        Reservation { heap: Cell::new(limit), stack: Cell::new(usize::MAX), stack_start: 0 }
    }

    #[inline]
    pub(crate) fn covers(&self, heap: usize) -> bool {
        heap <= self.heap.get() && self.stack_in_use() <= self.stack.get()
    }

    /// Asks for `heap` bytes and for the stack in use, with a margin that stays within `limit`.
    pub(crate) fn extend(&self, heap: usize, limit: usize) -> Result<(), Error> {
        let grow = |granted: usize, needed: usize| {
            if needed <= granted { granted } else { needed.max(granted.saturating_add(STEP.max(granted / 16))) }
        };
        let heap = grow(self.heap.get(), heap).min(limit);
        let stack = grow(self.stack.get(), self.stack_in_use());
        if HOST.is_set() {
            HOST.with(|host| host.reserve_memory(heap.saturating_add(stack))).map_err(Error::limit)?;
            self.heap.set(heap);
            self.stack.set(stack);
        }
        Ok(())
    }

    #[inline]
    fn stack_in_use(&self) -> usize {
        self.stack_start.abs_diff(stack_position())
    }
}

#[inline]
fn stack_position() -> usize {
    let local = 0u8;
    (&raw const local).addr()
}
