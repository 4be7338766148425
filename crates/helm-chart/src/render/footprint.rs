//! Adds up the memory of one render, and reserves it with the host.

use std::cell::Cell;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use go_template::{Budget, Limits};

use crate::{Error, Host};

/// The small tables and the shallow stack that every render has, and that nothing counts one by one.
const BASE: usize = 16 << 10;

/// A reservation grows by at least this much, or by an eighth, so that the host is asked seldom.
const MIN_STEP: usize = 64 << 10;

pub(super) struct Footprint<'a> {
    host: &'a dyn Host,
    /// Only its count of the strings, lists and maps that the render has made is used.
    meter: Budget,
    /// The values that were there when the templates started, which the evaluator leaves out of its count.
    before_templates: Cell<usize>,
    /// The most that the evaluator has asked for. It uses that much without asking again.
    templates: Cell<usize>,
    lookups: Arc<AtomicUsize>,
    reserved: Cell<usize>,
}

/// The JSON that a lookup returned. It is part of the footprint until it is dropped.
pub(super) struct LookupText {
    text: String,
    lookups: Arc<AtomicUsize>,
}

impl<'a> Footprint<'a> {
    pub(super) fn new(host: &'a dyn Host) -> Self {
        Self {
            host,
            meter: Budget::new(Limits::default()),
            before_templates: Cell::new(0),
            templates: Cell::new(0),
            lookups: Arc::default(),
            reserved: Cell::new(0),
        }
    }

    /// Reserves `bytes` beside the values and the templates' output. It is for use while no template runs.
    pub(super) fn reserve(&self, bytes: usize) -> Result<(), Error> {
        self.reserve_total(self.meter.memory_used() + bytes).map_err(Error::invalid)
    }

    pub(super) fn start_templates(&self) {
        self.before_templates.set(self.meter.memory_used());
    }

    /// Reserves what the evaluator asks for.
    pub(super) fn reserve_for_templates(&self, bytes: usize) -> Result<(), String> {
        self.templates.set(bytes);
        self.reserve_total(self.before_templates.get() + bytes)
    }

    pub(super) fn hold_lookup(&self, mut text: String) -> Result<LookupText, String> {
        text.shrink_to_fit();
        self.lookups.fetch_add(text.len(), Relaxed);
        let text = LookupText { text, lookups: Arc::clone(&self.lookups) };
        self.reserve_for_templates(self.templates.get()).map(|()| text)
    }

    fn reserve_total(&self, bytes: usize) -> Result<(), String> {
        let needed = BASE + self.lookups.load(Relaxed) + bytes;
        let reserved = self.reserved.get();
        if needed > reserved {
            let total = needed.max(reserved + MIN_STEP.max(reserved / 8));
            self.host.reserve_memory(total)?;
            self.reserved.set(total);
        }
        Ok(())
    }
}

impl Deref for LookupText {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl Drop for LookupText {
    fn drop(&mut self) {
        self.lookups.fetch_sub(self.text.len(), Relaxed);
    }
}
