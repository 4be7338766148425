//! How a map holds its entries.

use std::collections::BTreeMap;
use std::mem;

use super::{Entries, Map};
use crate::value::meter::{self, Charge};
use crate::value::{Str, Value, dismantle};

/// Up to this many entries, comparing keys for equality beats ordering them.
const LINEAR_SEARCH_MAX: usize = 24;

/// A change that would move more entries than this turns the table into a tree.
const MAX_MOVED: usize = 512;

/// The nodes of a B-tree are about two thirds full.
const BYTES_PER_TREE_ENTRY: usize = size_of::<(Str, Value)>() * 3 / 2;

pub(super) enum Contents {
    /// The usual state, which is the smallest and the quickest to read.
    Table(Entries),
    /// A large map that is gaining or losing keys, which would take quadratic time in a table. The next snapshot turns
    /// it into a table again.
    Tree(Box<Tree>),
    /// Nothing has touched the map yet. The first use turns it into a table.
    Deferred(Box<Deferred>),
}

pub(super) struct Tree {
    pairs: BTreeMap<Str, Value>,
    charge: Charge,
}

pub(super) struct Deferred {
    build: Box<dyn FnOnce() -> Map + Send>,
    _charge: Charge,
}

impl Tree {
    fn edit<T>(&mut self, change: impl FnOnce(&mut BTreeMap<Str, Value>) -> T) -> T {
        let outcome = change(&mut self.pairs);
        self.charge = Charge::new(self.pairs.len() * BYTES_PER_TREE_ENTRY);
        outcome
    }

    fn drain_containers(&mut self) -> impl Iterator<Item = Value> {
        mem::take(&mut self.pairs).into_values().filter(Value::is_container)
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        dismantle(self.drain_containers());
    }
}

impl Default for Contents {
    fn default() -> Contents {
        Contents::Table(Entries::default())
    }
}

impl Contents {
    pub(super) fn deferred(build: impl FnOnce() -> Map + Send + 'static) -> Contents {
        let charge = Charge::new(size_of_val(&build) + size_of::<Deferred>() + meter::OVERHEAD);
        Contents::Deferred(Box::new(Deferred { build: Box::new(build), _charge: charge }))
    }

    /// The table, whatever the state was.
    #[inline]
    pub(super) fn table(&mut self) -> &mut Entries {
        if !matches!(self, Contents::Table(_)) {
            self.become_table();
        }
        let Contents::Table(entries) = self else { unreachable!("the contents have just become a table") };
        entries
    }

    #[inline(never)]
    fn become_table(&mut self) {
        *self = Contents::Table(match mem::take(self) {
            Contents::Table(entries) => entries,
            Contents::Tree(mut tree) => Entries::new(mem::take(&mut tree.pairs).into_iter().collect()),
            Contents::Deferred(deferred) => (deferred.build)().entries(),
        });
    }

    pub(super) fn is_nil(&mut self) -> bool {
        !matches!(self, Contents::Tree(_)) && self.table().is_nil()
    }

    pub(super) fn len(&mut self) -> usize {
        if let Contents::Tree(tree) = self { tree.pairs.len() } else { self.table().len() }
    }

    pub(super) fn get(&mut self, key: &[u8]) -> Option<&Value> {
        if let Contents::Tree(tree) = self {
            return tree.pairs.get(key);
        }
        let entries = self.table();
        entries.search(key).ok().map(|index| &entries[index].1)
    }

    #[inline]
    pub(super) fn field(&mut self, name: &[u8]) -> Option<Value> {
        match self {
            Contents::Table(entries) if entries.len() <= LINEAR_SEARCH_MAX => {
                entries.iter().find(|(key, _)| key.as_bytes() == name).map(|(_, value)| value.clone())
            }
            _ => self.get(name).cloned(),
        }
    }

    pub(super) fn insert(&mut self, key: Str, value: Value) -> Option<Value> {
        if let Contents::Tree(tree) = self {
            return tree.edit(|pairs| pairs.insert(key, value));
        }
        let entries = self.table();
        match entries.search(&key) {
            Ok(index) => Some(entries.edit(|pairs| mem::replace(&mut pairs[index].1, value))),
            Err(index) if entries.len() - index > MAX_MOVED => self.become_tree(|pairs| pairs.insert(key, value)),
            Err(index) => {
                entries.edit(|pairs| pairs.insert(index, (key, value)));
                None
            }
        }
    }

    pub(super) fn remove(&mut self, key: &[u8]) -> Option<Value> {
        if let Contents::Tree(tree) = self {
            return tree.edit(|pairs| pairs.remove(key));
        }
        let entries = self.table();
        let index = entries.search(key).ok()?;
        if entries.len() - index > MAX_MOVED {
            return self.become_tree(|pairs| pairs.remove(key));
        }
        Some(entries.edit(|pairs| pairs.remove(index).1))
    }

    fn become_tree<T>(&mut self, change: impl FnOnce(&mut BTreeMap<Str, Value>) -> T) -> T {
        let mut tree = Tree { pairs: self.table().edit(mem::take).into_iter().collect(), charge: Charge::new(0) };
        let outcome = tree.edit(change);
        *self = Contents::Tree(Box::new(tree));
        outcome
    }

    /// The steps that it takes to set or remove `key`. Becoming a tree also pays for becoming a table again.
    pub(super) fn cost_of_change(&mut self, key: &[u8], is_removal: bool) -> usize {
        if let Contents::Tree(_) = self {
            return 4;
        }
        let entries = self.table();
        let moved = match entries.search(key) {
            Ok(index) if is_removal => entries.len() - index,
            Err(index) if !is_removal => entries.len() - index,
            _ => 0,
        };
        match moved {
            ..=MAX_MOVED if entries.is_shared() => 1 + entries.len() / 2,
            ..=MAX_MOVED => 1 + moved / 32,
            _ => entries.len(),
        }
    }

    /// Drops the contents. The containers that only they held move to `orphans`.
    pub(super) fn surrender(self, orphans: &mut Vec<Value>) {
        match self {
            Contents::Table(entries) => entries.surrender(orphans),
            Contents::Tree(mut tree) => orphans.extend(tree.drain_containers()),
            Contents::Deferred(_) => {}
        }
    }
}
