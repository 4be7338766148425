//! The objects of one manifest, indexed so that the work on each of them need not search all the others.

use std::collections::HashMap;
use std::ops::Deref;

use crate::cluster::{ObjectId, ObjectRef};
use crate::digest::Digest;
use crate::manifest::Object;

#[derive(Default)]
pub struct IndexedObjects {
    objects: Vec<Object>,
    by_id: HashMap<ObjectId, usize>,
    /// The position of the first autoscaler of each workload, by its `workload_key`.
    autoscalers: HashMap<Digest, usize>,
}

impl IndexedObjects {
    pub fn by_id(&self, id: ObjectId) -> Option<&Object> {
        self.by_id.get(&id).map(|at| &self.objects[*at])
    }

    pub fn autoscaler_of(&self, workload: &ObjectRef) -> Option<&Object> {
        let key = workload_key(&workload.namespace, &workload.resource.kind, &workload.name);
        self.autoscalers.get(&key).map(|at| &self.objects[*at])
    }
}

fn workload_key(namespace: &str, kind: &str, name: &str) -> Digest {
    Digest::of([namespace, kind, name])
}

impl From<Vec<Object>> for IndexedObjects {
    fn from(objects: Vec<Object>) -> Self {
        let by_id = objects.iter().map(Object::id).zip(0..).collect();
        let mut autoscalers = HashMap::new();
        for (at, Object { reference, document }) in objects.iter().enumerate() {
            if let Some((kind, name)) = &document.scales {
                autoscalers.entry(workload_key(&reference.namespace, kind, name)).or_insert(at);
            }
        }
        Self { objects, by_id, autoscalers }
    }
}

impl Deref for IndexedObjects {
    type Target = [Object];

    fn deref(&self) -> &[Object] {
        &self.objects
    }
}
