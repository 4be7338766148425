//! Go's maps with string keys.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::meter::{self, Charge};
use super::{Str, Type, Value};

/// Up to this many entries, comparing keys for equality beats ordering them.
const LINEAR_SEARCH_MAX: usize = 24;

/// A handle to a mutable map. As in Go, a change through one clone shows through all of them.
#[derive(Clone)]
pub struct Map {
    cell: Arc<Cell>,
    ty: &'static Type,
}

struct Cell {
    entries: Mutex<Entries>,
    _charge: Charge,
}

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
        super::dismantle(self.drain_containers());
    }
}

impl Entries {
    fn new(pairs: Vec<(Str, Value)>) -> Entries {
        Entries(Some(Arc::new(Table::new(pairs))))
    }

    fn search(&self, key: &[u8]) -> Result<usize, usize> {
        self.binary_search_by(|(candidate, _)| {
            // Most keys differ in their first byte, which saves a call to `memcmp`.
            candidate.first().cmp(&key.first()).then_with(|| candidate.as_bytes().cmp(key))
        })
    }

    fn table_mut(&mut self) -> &mut Table {
        Arc::make_mut(self.0.get_or_insert_with(|| Arc::new(Table::new(Vec::new()))))
    }
}

impl Deref for Entries {
    type Target = [(Str, Value)];

    #[inline]
    fn deref(&self) -> &[(Str, Value)] {
        self.0.as_ref().map_or(&[], |table| &table.pairs)
    }
}

impl Map {
    /// An empty `map[string]interface{}`.
    pub fn new() -> Map {
        Map::of(&Type::MAP, Entries::new(Vec::new()))
    }

    /// The nil map, which is empty but is `null` in JSON. It stops being nil when something is inserted.
    pub fn nil(ty: &'static Type) -> Map {
        Map::of(ty, Entries(None))
    }

    fn of(ty: &'static Type, entries: Entries) -> Map {
        let charge = Charge::new(size_of::<Cell>() + meter::OVERHEAD);
        Map { cell: Arc::new(Cell { entries: Mutex::new(entries), _charge: charge }), ty }
    }

    fn lock(&self) -> MutexGuard<'_, Entries> {
        self.cell.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The same map, converted to another Go type.
    pub fn with_type(&self, ty: &'static Type) -> Map {
        Map { cell: Arc::clone(&self.cell), ty }
    }

    /// The Go type.
    pub fn ty(&self) -> &'static Type {
        self.ty
    }

    /// Whether this is the nil map.
    pub fn is_nil(&self) -> bool {
        self.lock().0.is_none()
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.lock().len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The value under `key`.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<Value> {
        let entries = self.lock();
        entries.search(key.as_ref()).ok().map(|index| entries[index].1.clone())
    }

    /// [`Map::get`] for the evaluator, where it is the hottest path.
    pub(crate) fn field(&self, name: &Str) -> Option<Value> {
        let entries = self.lock();
        let index = match entries.len() {
            ..=LINEAR_SEARCH_MAX => entries.iter().position(|(key, _)| key == name),
            _ => entries.search(name).ok(),
        };
        index.map(|index| entries[index].1.clone())
    }

    /// Whether `key` is present, even if its value is nil.
    pub fn contains_key(&self, key: impl AsRef<[u8]>) -> bool {
        self.lock().search(key.as_ref()).is_ok()
    }

    /// Sets `key` and returns its old value. A new key moves those after it, so `collect` a large map instead.
    pub fn insert(&self, key: impl Into<Str>, value: impl Into<Value>) -> Option<Value> {
        let (key, value) = (key.into(), value.into());
        let mut entries = self.lock();
        let position = entries.search(&key);
        let table = entries.table_mut();
        match position {
            Ok(index) => Some(std::mem::replace(&mut table.pairs[index].1, value)),
            Err(index) => {
                table.pairs.insert(index, (key, value));
                table.charge = Table::charge(table.pairs.capacity());
                None
            }
        }
    }

    /// Removes `key` and returns its value.
    pub fn remove(&self, key: impl AsRef<[u8]>) -> Option<Value> {
        let mut entries = self.lock();
        let index = entries.search(key.as_ref()).ok()?;
        Some(entries.table_mut().pairs.remove(index).1)
    }

    /// The steps that it takes to set or remove `key`: entries move, and all are copied if a snapshot shares them.
    pub(crate) fn cost_of_change(&self, key: &[u8]) -> usize {
        let entries = self.lock();
        let is_shared = entries.0.as_ref().is_some_and(|table| Arc::strong_count(table) > 1);
        let (Ok(index) | Err(index)) = entries.search(key);
        1 + if is_shared { entries.len() / 2 } else { (entries.len() - index) / 32 }
    }

    /// A snapshot, in constant time.
    pub fn entries(&self) -> Entries {
        self.lock().clone()
    }

    /// Another map with the same entries, in constant time. They are copied when either map first changes.
    pub fn shallow_copy(&self) -> Map {
        Map::of(self.ty, self.entries())
    }

    /// A copy that shares no map with the original. It recurses: see [`Value`].
    pub fn deep_copy(&self) -> Map {
        let entries = self.entries();
        if !entries.iter().any(|(_, value)| value.is_container()) {
            return Map::of(self.ty, entries);
        }
        Map::of(self.ty, Entries::new(entries.iter().map(|(key, value)| (key.clone(), value.deep_copy())).collect()))
    }

    /// Whether two handles are to one map.
    pub fn ptr_eq(&self, other: &Map) -> bool {
        Arc::ptr_eq(&self.cell, &other.cell)
    }

    pub(crate) fn downgrade(&self) -> WeakMap {
        WeakMap(Arc::downgrade(&self.cell))
    }

    /// Drops this handle. If it was the last, the containers inside move to `orphans`.
    pub(super) fn surrender(self, orphans: &mut Vec<Value>) {
        let Some(cell) = Arc::into_inner(self.cell) else { return };
        let entries = cell.entries.into_inner().unwrap_or_else(PoisonError::into_inner);
        if let Some(mut table) = entries.0.and_then(Arc::into_inner) {
            orphans.extend(table.drain_containers());
        }
    }
}

/// A handle that doesn't keep its map alive.
pub(crate) struct WeakMap(Weak<Cell>);

impl WeakMap {
    pub(crate) fn address(&self) -> usize {
        self.0.as_ptr().addr()
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.0.strong_count() > 0
    }

    pub(crate) fn clear(&self) {
        if let Some(cell) = self.0.upgrade() {
            let map = Map { cell, ty: &Type::MAP };
            let entries = std::mem::take(&mut *map.lock());
            drop(entries);
        }
    }
}

impl Default for Map {
    fn default() -> Map {
        Map::new()
    }
}

/// Of entries with the same key, the last wins.
impl<K: Into<Str>> FromIterator<(K, Value)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, Value)>>(pairs: I) -> Map {
        let mut pairs: Vec<(Str, Value)> = pairs.into_iter().map(|(key, value)| (key.into(), value)).collect();
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        pairs.dedup_by(|later, earlier| {
            let same = later.0 == earlier.0;
            if same {
                std::mem::swap(later, earlier);
            }
            same
        });
        Map::of(&Type::MAP, Entries::new(pairs))
    }
}

impl PartialEq for Map {
    fn eq(&self, other: &Map) -> bool {
        self.ty.name == other.ty.name
            && (self.ptr_eq(other) || (self.is_nil() == other.is_nil() && *self.entries() == *other.entries()))
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.entries().fmt(f)
    }
}

impl fmt::Debug for Entries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter().map(|(key, value)| (key, value))).finish()
    }
}
