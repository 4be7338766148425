//! Holds the parts of all trees of one text, each kind in one vector.
//!
//! A chart has hundreds of thousands of such parts. With an allocation for each they took three times the memory.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Index;

use smallvec::{Array, SmallVec};

use super::{Arm, Command, Expr, Node, Number, Pipeline, Variable};
use crate::Str;

/// Where one part is. It has 32 bits, as a text has no more parts of a kind than bytes.
pub(crate) struct Id<T>(u32, PhantomData<fn() -> T>);

/// Where a sequence of parts is.
pub(crate) struct Ids<T> {
    start: Id<T>,
    len: u32,
}

/// What an [`Arena`] can hold.
pub(crate) trait Part: Sized {
    fn all(arena: &Arena) -> &[Self];
    fn all_mut(arena: &mut Arena) -> &mut Vec<Self>;
}

macro_rules! arena {
    ($($field:ident: $part:ty,)*) => {
        #[derive(Debug, Default)]
        pub(crate) struct Arena {
            $($field: Vec<$part>,)*
        }

        impl Arena {
            pub fn shrink_to_fit(&mut self) {
                $(self.$field.shrink_to_fit();)*
            }
        }

        $(impl Part for $part {
            fn all(arena: &Arena) -> &[Self] {
                &arena.$field
            }

            fn all_mut(arena: &mut Arena) -> &mut Vec<Self> {
                &mut arena.$field
            }
        })*
    };
}

arena! {
    nodes: Node,
    arms: Arm,
    pipelines: Pipeline,
    commands: Command,
    expressions: Expr,
    variables: Variable,
    numbers: Number,
    strings: Str,
}

impl Arena {
    #[inline]
    pub fn add<T: Part>(&mut self, part: T) -> Id<T> {
        let all = T::all_mut(self);
        all.push(part);
        Id(all.len() as u32 - 1, PhantomData)
    }

    /// Empties `parts`. Taking them by value would copy all of their inline storage.
    #[inline]
    pub fn add_all<A: Array<Item: Part>>(&mut self, parts: &mut SmallVec<A>) -> Ids<A::Item> {
        let all = A::Item::all_mut(self);
        let ids = Ids { start: Id(all.len() as u32, PhantomData), len: parts.len() as u32 };
        if !parts.is_empty() {
            all.extend(parts.drain(..));
        }
        ids
    }
}

impl<T: Part> Index<Id<T>> for Arena {
    type Output = T;

    #[inline]
    fn index(&self, id: Id<T>) -> &T {
        &T::all(self)[id.0 as usize]
    }
}

impl<T: Part> Index<Ids<T>> for Arena {
    type Output = [T];

    #[inline]
    fn index(&self, ids: Ids<T>) -> &[T] {
        let start = ids.start.0 as usize;
        &T::all(self)[start..start + ids.len()]
    }
}

impl<T> Ids<T> {
    pub const EMPTY: Self = Self { start: Id(0, PhantomData), len: 0 };

    pub fn len(self) -> usize {
        self.len as usize
    }

    pub fn is_empty(self) -> bool {
        self.len == 0
    }
}

// Deriving these would ask the same of `T`.

impl<T> Copy for Id<T> {}

impl<T> Clone for Id<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ids<T> {}

impl<T> Clone for Ids<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> fmt::Debug for Id<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.0)
    }
}

impl<T> fmt::Debug for Ids<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}+{}", self.start, self.len)
    }
}
