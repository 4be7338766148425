//! Go's maps with string keys.

mod contents;
mod entries;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use contents::Contents;
pub use entries::Entries;

use super::meter::{self, FixedCharge};
use super::{List, Str, Type, Value};

/// A handle to a mutable map. As in Go, a change through one clone shows through all of them.
#[derive(Clone)]
pub struct Map {
    cell: Arc<Cell>,
    ty: &'static Type,
}

struct Cell {
    contents: Mutex<Contents>,
    _charge: FixedCharge<{ size_of::<Mutex<Contents>>() + meter::OVERHEAD }>,
}

impl Map {
    /// An empty `map[string]interface{}`.
    pub fn new() -> Map {
        Map::of(&Type::MAP, Entries::new(Vec::new()))
    }

    /// The nil map, which is empty but is `null` in JSON. It stops being nil when something is inserted.
    pub fn nil(ty: &'static Type) -> Map {
        Map::of(ty, Entries::default())
    }

    /// A `map[string]interface{}` that gets the entries of `build()` when it is first used. They count against a
    /// budget only from then on, so the caller must see that one call of `build` is not too large.
    pub fn lazy(build: impl FnOnce() -> Map + Send + 'static) -> Map {
        Map::holding(&Type::MAP, Contents::deferred(build))
    }

    fn of(ty: &'static Type, entries: Entries) -> Map {
        Map::holding(ty, Contents::Table(entries))
    }

    fn holding(ty: &'static Type, contents: Contents) -> Map {
        Map { cell: Arc::new(Cell { contents: Mutex::new(contents), _charge: FixedCharge::new() }), ty }
    }

    fn lock(&self) -> MutexGuard<'_, Contents> {
        self.cell.contents.lock().unwrap_or_else(PoisonError::into_inner)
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
        self.lock().is_nil()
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
        self.lock().get(key.as_ref()).cloned()
    }

    /// [`Map::get`] for the evaluator, where it is the hottest path.
    pub(crate) fn field(&self, name: &[u8]) -> Option<Value> {
        self.lock().field(name)
    }

    /// Whether `key` is present, even if its value is nil.
    pub fn contains_key(&self, key: impl AsRef<[u8]>) -> bool {
        self.lock().get(key.as_ref()).is_some()
    }

    /// Sets `key` and returns its old value.
    pub fn insert(&self, key: impl Into<Str>, value: impl Into<Value>) -> Option<Value> {
        let (key, value) = (key.into(), value.into());
        self.lock().insert(key, value)
    }

    /// Removes `key` and returns its value.
    pub fn remove(&self, key: impl AsRef<[u8]>) -> Option<Value> {
        self.lock().remove(key.as_ref())
    }

    /// The steps that it takes to set `key`.
    pub(crate) fn cost_of_insert(&self, key: &[u8]) -> usize {
        self.lock().cost_of_change(key, false)
    }

    /// The steps that it takes to remove `key`.
    pub(crate) fn cost_of_remove(&self, key: &[u8]) -> usize {
        self.lock().cost_of_change(key, true)
    }

    /// A snapshot. It takes constant time, except for the first one after a large map has gained or lost keys.
    pub fn entries(&self) -> Entries {
        self.lock().table().clone()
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

    /// [`Map::deep_copy`], with each map copied only when it is first used. The original and the maps inside it must
    /// not change while the copy lives.
    pub fn lazy_copy(&self) -> Map {
        fn copy(value: &Value) -> Value {
            match value {
                Value::Map(map) => map.lazy_copy().into(),
                Value::List(list) if list.iter().any(Value::is_container) => {
                    List::typed(list.ty(), list.iter().map(copy).collect()).into()
                }
                other => other.clone(),
            }
        }
        let entries = self.entries();
        if !entries.iter().any(|(_, value)| value.is_container()) {
            return Map::of(self.ty, entries);
        }
        let build = move || {
            Map::of(&Type::MAP, Entries::new(entries.iter().map(|(key, value)| (key.clone(), copy(value))).collect()))
        };
        Map::holding(self.ty, Contents::deferred(build))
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
        cell.contents.into_inner().unwrap_or_else(PoisonError::into_inner).surrender(orphans);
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
            let contents = std::mem::take(&mut *map.lock());
            drop(contents);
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
