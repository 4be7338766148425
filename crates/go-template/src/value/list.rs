//! Go's slices.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::meter::{self, Charge};
use super::{Type, Value};

/// An immutable slice that remembers its Go type and whether it is nil.
#[derive(Clone)]
pub struct List {
    items: Option<Arc<Items>>,
    ty: &'static Type,
}

struct Items {
    values: Vec<Value>,
    _charge: Charge,
}

impl Drop for Items {
    fn drop(&mut self) {
        super::dismantle(self.values.drain(..).filter(Value::is_container));
    }
}

impl List {
    /// A slice of the given type.
    pub fn typed(ty: &'static Type, values: Vec<Value>) -> List {
        let charge = Charge::new(values.capacity() * size_of::<Value>() + size_of::<Items>() + meter::OVERHEAD);
        List { items: Some(Arc::new(Items { values, _charge: charge })), ty }
    }

    /// The nil slice, which is empty but is `null` in JSON.
    pub fn nil(ty: &'static Type) -> List {
        List { items: None, ty }
    }

    /// Whether this is the nil slice.
    pub fn is_nil(&self) -> bool {
        self.items.is_none()
    }

    /// The Go type.
    pub fn ty(&self) -> &'static Type {
        self.ty
    }

    /// Drops this handle. If it was the last, the containers inside move to `orphans`.
    pub(super) fn surrender(self, orphans: &mut Vec<Value>) {
        if let Some(mut items) = self.items.and_then(Arc::into_inner) {
            orphans.extend(items.values.drain(..).filter(Value::is_container));
        }
    }
}

impl Deref for List {
    type Target = [Value];

    #[inline]
    fn deref(&self) -> &[Value] {
        self.items.as_ref().map_or(&[], |items| &items.values)
    }
}

impl From<Vec<Value>> for List {
    fn from(values: Vec<Value>) -> List {
        List::typed(&Type::LIST, values)
    }
}

impl FromIterator<Value> for List {
    fn from_iter<I: IntoIterator<Item = Value>>(values: I) -> List {
        Vec::from_iter(values).into()
    }
}

impl PartialEq for List {
    fn eq(&self, other: &List) -> bool {
        self.ty.name == other.ty.name && self.is_nil() == other.is_nil() && **self == **other
    }
}

impl fmt::Debug for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
