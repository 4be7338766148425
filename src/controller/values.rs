//! Merges a resource's values layer by layer, within the memory budget and away from the shared thread.

use std::sync::Arc;

use bytes::Bytes;
use helm_chart::Values;

use crate::charts::WantedChart;
use crate::cluster::{ApiContext, ObjectRef};
use crate::json::{self, Raw};
use crate::memory::{self, KIB, Reservation, Share};
use crate::redact::Redactor;
use crate::release::{Desired, Error, sources};
use crate::resource::Snapshot;
use crate::storage::Location;
use crate::sync::offload_if;
use crate::watches::{SourceKind, ValuesSource, Watch};

/// A Secret or ConfigMap that is smaller than this is parsed in less time than a change of threads takes.
const MAX_INLINE_SOURCE: usize = 8 * KIB;

/// While a kind's API checks them, the values are also held merged, as variables of CEL, and as its results.
const API_COPIES: usize = 3;

pub struct ValuesMerger<'a> {
    memory: &'a Share,
    values_from: Values,
    reserved: Reservation,
}

impl<'a> ValuesMerger<'a> {
    pub fn new(memory: &'a Share) -> Self {
        Self { memory, values_from: Values::new(), reserved: memory.reserve_nothing() }
    }

    /// Adds one entry of `values-from`, and returns false if its object has no such key. `body` is that object's JSON.
    /// The values of a Secret are registered with the redactor.
    pub async fn add_source(
        &mut self,
        source: &ValuesSource,
        object: &ObjectRef,
        body: Bytes,
        redactor: &mut Redactor,
    ) -> Result<bool, Error> {
        let (wanted, reference, memory) = (source.clone(), object.clone(), self.memory.clone());
        let is_slow = body.len() > MAX_INLINE_SOURCE;
        let Some(layer) = offload_if(is_slow, move || sources::values(&wanted, &reference, &body, &memory)).await?
        else {
            return Ok(false);
        };
        let layer: Arc<str> = layer.into();
        let size = json::tree_size(&*layer) + layer.len();
        self.reserved.grow_by(size).object_context("read", object)?;
        if source.kind == SourceKind::Secret {
            let layer = layer.clone();
            let register = move |found: &mut Redactor| found.register_json(&layer);
            redactor.register_within(self.memory, 2 * size, register).await.object_context("read", object)?;
        }
        let mut merged = std::mem::take(&mut self.values_from);
        let merge = move || {
            helm_chart::merge_values(&mut merged, Raw(&layer).parse().unwrap_or_default());
            merged
        };
        self.values_from = offload_if(memory::is_slow(size), merge).await;
        Ok(true)
    }

    /// Adds the spec and the watch's own values.
    pub async fn finish(
        self,
        watch: &Arc<Watch>,
        chart: WantedChart,
        location: &Location,
        resource: &Snapshot,
    ) -> Result<Desired, Error> {
        let Self { memory, values_from, mut reserved } = self;
        reserved.grow_by(resource.spec.memory_needed()).context("read", "the spec")?;
        let copies = if watch.api.is_some() { API_COPIES } else { 0 };
        let _copies = memory.reserve(copies * reserved.bytes()).context("check", "the spec")?;
        let (watch, location, spec) = (watch.clone(), location.clone(), resource.spec.clone());
        let metadata = watch.metadata_for_mappings(&resource.metadata);
        let merge = move || -> Result<Desired, Error> {
            let values = Desired::resource_values(&watch, &chart, values_from, spec.values()?, &metadata)?;
            Ok(Desired::new(&watch, chart, location, values))
        };
        let desired = offload_if(memory::is_slow(reserved.bytes()), merge).await?;
        Ok(desired.holding(reserved))
    }
}
