//! The entries of a map as one sorted table, which snapshots share.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use crate::value::meter::{self, Charge};
use crate::value::{Str, Value, dismantle};

/// What a map held at one moment, sorted by key. Later changes to the map don't show.
#[derive(Clone, Default)]
pub struct Entries(Option<Arc<Table>>);

struct Table {
    pairs: Vec<(Str, Value)>,
    charge: Charge,
}

impl Table {
    fn new(pairs: Vec<(Str, Value)>) -> Table {
        Table { charge: Table::charge(pairs.capacity()), pairs }
    }

    fn charge(capacity: usize) -> Charge {
        Charge::new(capacity * size_of::<(Str, Value)>() + size_of::<Table>() + meter::OVERHEAD)
    }

    fn drain_containers(&mut self) -> impl Iterator<Item = Value> {
        self.pairs.drain(..).map(|(_, value)| value).filter(Value::is_container)
    }
}

impl Clone for Table {
    fn clone(&self) -> Table {
        Table::new(self.pairs.clone())
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        dismantle(self.drain_containers());
    }
}

impl Entries {
    /// `pairs` must be sorted by key, with no key twice.
    pub(super) fn new(pairs: Vec<(Str, Value)>) -> Entries {
        Entries(Some(Arc::new(Table::new(pairs))))
    }

    pub(super) fn is_nil(&self) -> bool {
        self.0.is_none()
    }

    /// Whether a change has to copy the table first.
    pub(super) fn is_shared(&self) -> bool {
        self.0.as_ref().is_some_and(|table| Arc::strong_count(table) > 1)
    }

    pub(super) fn search(&self, key: &[u8]) -> Result<usize, usize> {
        self.binary_search_by(|(candidate, _)| {
            // Most keys differ in their first byte, which saves a call to `memcmp`.
            candidate.first().cmp(&key.first()).then_with(|| candidate.as_bytes().cmp(key))
        })
    }

    /// Changes the entries, which must stay sorted. Snapshots keep the old ones.
    pub(super) fn edit<T>(&mut self, change: impl FnOnce(&mut Vec<(Str, Value)>) -> T) -> T {
        let table = Arc::make_mut(self.0.get_or_insert_with(|| Arc::new(Table::new(Vec::new()))));
        let outcome = change(&mut table.pairs);
        table.charge = Table::charge(table.pairs.capacity());
        outcome
    }

    /// Drops this handle. If it was the last, the containers inside move to `orphans`.
    pub(super) fn surrender(self, orphans: &mut Vec<Value>) {
        if let Some(mut table) = self.0.and_then(Arc::into_inner) {
            orphans.extend(table.drain_containers());
        }
    }
}

impl Deref for Entries {
    type Target = [(Str, Value)];

    #[inline]
    fn deref(&self) -> &[(Str, Value)] {
        self.0.as_ref().map_or(&[], |table| &table.pairs)
    }
}

impl fmt::Debug for Entries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter().map(|(key, value)| (key, value))).finish()
    }
}
