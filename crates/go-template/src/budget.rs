//! What one render may spend.

use std::cell::Cell;

use crate::reservation::Reservation;
use crate::value::meter::{self, Charge};
use crate::{Error, Value};

/// The stack that a thread needs to parse and render any template, in a debug build too.
///
/// Only a render that nests deeply touches more than its first pages.
pub const STACK_SIZE: usize = 64 << 20;

/// How deeply maps and lists may nest in a value that is printed, compared, copied, encoded or decoded.
pub const MAX_VALUE_DEPTH: usize = 1_000;

/// How deeply blocks and parentheses may nest in the text of one template.
pub(crate) const MAX_SYNTAX_DEPTH: usize = 250;

/// How deeply templates, blocks and parentheses together may nest while they run.
pub(crate) const MAX_EVALUATION_DEPTH: usize = 8_000;

/// Copying or scanning this many bytes counts as a step.
const BYTES_PER_STEP: usize = 32;

/// The limits that a caller can choose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The bytes that a render may hold at one time: values that it made, templates that it parsed, and output.
    pub memory: usize,
    /// The work that a render may do. A step is one command or one turn of a loop, and takes about 50 ns.
    /// Functions are charged by the size of their input.
    pub steps: u64,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits { memory: 32 << 20, steps: 50_000_000 }
    }
}

/// What is left of a render's [`Limits`].
///
/// The memory of strings, lists and maps is counted as they are made and dropped on the budget's thread.
#[derive(Debug)]
pub struct Budget {
    limits: Limits,
    steps_left: Cell<u64>,
    meter_at_start: usize,
    reservation: Reservation,
}

impl Budget {
    /// A full budget.
    pub fn new(limits: Limits) -> Budget {
        let reservation = Reservation::granted(limits.memory);
        Budget { limits, steps_left: Cell::new(limits.steps), meter_at_start: meter::reading(), reservation }
    }

    /// A full budget that also asks the host of the running evaluator for its memory.
    pub(crate) fn asking_host(limits: Limits) -> Budget {
        Budget { reservation: Reservation::empty(), ..Budget::new(limits) }
    }

    pub(crate) fn unlimited() -> Budget {
        Budget::new(Limits { memory: usize::MAX, steps: u64::MAX })
    }

    /// Charges for work.
    #[inline]
    pub fn spend(&self, steps: usize) -> Result<(), Error> {
        let left = self.steps_left.get().checked_sub(steps as u64);
        self.steps_left.set(left.unwrap_or(0));
        if left.is_some() { Ok(()) } else { Err(self.out_of_steps()) }
    }

    #[inline]
    pub(crate) fn spend_bytes(&self, bytes: usize) -> Result<(), Error> {
        self.spend(1 + bytes / BYTES_PER_STEP)
    }

    /// Checks that there is room for a buffer of this size and for the value that is then copied from it.
    #[inline]
    pub fn reserve(&self, bytes: usize) -> Result<(), Error> {
        let needed = self.memory_used().saturating_add(bytes.saturating_mul(2));
        if self.reservation.covers(needed) { Ok(()) } else { self.extend_reservation(needed) }
    }

    #[cold]
    fn extend_reservation(&self, needed: usize) -> Result<(), Error> {
        if needed > self.limits.memory {
            return Err(self.out_of_memory());
        }
        self.reservation.extend(needed, self.limits.memory)
    }

    /// Collects items, and counts the unfinished vector against the budget while the next item is being made.
    pub fn collect<T>(&self, items: impl Iterator<Item = Result<T, Error>>) -> Result<Vec<T>, Error> {
        let mut collected = Vec::new();
        let mut _charge = Charge::new(0);
        let expected = items.size_hint().0;
        for item in items {
            if collected.len() == collected.capacity() {
                let capacity = expected.max(collected.len() + collected.len() / 2 + 1);
                self.reserve((capacity - collected.len() / 2).saturating_mul(size_of::<T>()))?;
                collected.reserve_exact(capacity - collected.len());
                _charge = Charge::new(capacity * size_of::<T>());
            }
            collected.push(item?);
            self.spend(1)?;
            self.reserve(0)?;
        }
        Ok(collected)
    }

    /// Checks that a recursive walk of `value` is safe, and charges for one.
    ///
    /// This refuses cycles, nesting beyond [`MAX_VALUE_DEPTH`], and values whose shared parts would not fit in
    /// memory when written out, such as a list that was put twice in a list forty times over.
    pub fn admit(&self, value: &Value) -> Result<(), Error> {
        let mut size = 0;
        self.measure(value, 0, &mut size)?;
        self.spend_bytes(size)
    }

    fn measure(&self, value: &Value, depth: usize, size: &mut usize) -> Result<(), Error> {
        match value {
            Value::String(string) => *size += string.len(),
            Value::Bytes(bytes) => *size += bytes.len(),
            Value::List(list) => {
                Budget::check_depth(depth)?;
                self.spend(list.len())?;
                *size += list.len() * size_of::<Value>();
                list.iter().try_for_each(|item| self.measure(item, depth + 1, size))?;
            }
            Value::Map(map) => {
                Budget::check_depth(depth)?;
                let entries = map.entries();
                self.spend(entries.len())?;
                for (key, item) in entries.iter() {
                    *size += key.len() + size_of::<Value>();
                    self.measure(item, depth + 1, size)?;
                }
            }
            Value::Object(object) => {
                Budget::check_depth(depth)?;
                let fields = object.fields();
                self.spend(fields.len())?;
                fields.iter().try_for_each(|(_, field)| self.measure(field, depth + 1, size))?;
            }
            _ => return Ok(()),
        }
        self.reserve(*size)
    }

    /// Checks that a walk may enter a container that lies inside `depth` others.
    pub fn check_depth(depth: usize) -> Result<(), Error> {
        if depth < MAX_VALUE_DEPTH {
            return Ok(());
        }
        Err(Error::limit(format!("a value contains itself, or is nested more than {MAX_VALUE_DEPTH} levels deep")))
    }

    /// The steps charged so far.
    pub fn steps_spent(&self) -> u64 {
        self.limits.steps - self.steps_left.get()
    }

    /// The bytes that the strings, lists and maps on this thread have grown by since the budget was made.
    #[inline]
    pub fn memory_used(&self) -> usize {
        // Dropping values that are older than the budget takes the difference below zero.
        meter::reading().wrapping_sub(self.meter_at_start).cast_signed().max(0).cast_unsigned()
    }

    #[cold]
    fn out_of_steps(&self) -> Error {
        Error::limit(format!("rendering takes more than the limit of {} steps", self.limits.steps))
    }

    #[cold]
    fn out_of_memory(&self) -> Error {
        Error::limit(format!("rendering needs more than the limit of {} MiB of memory", self.limits.memory >> 20))
    }
}
