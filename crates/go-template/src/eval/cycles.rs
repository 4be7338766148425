//! Frees maps that contain themselves, which reference counts never would.

use foldhash::HashMap;

use crate::Map;
use crate::value::WeakMap;
use crate::value::meter::Charge;

/// A table entry, and the map's cell, which a weak handle keeps allocated.
const BYTES_PER_MAP: usize = 96;

/// Empties the maps that it watches when it is dropped.
///
/// Lists never change, and a new map is in nothing yet. So each cycle passes through a map that was given a
/// container later, and it is enough to watch those.
#[derive(Default)]
pub(super) struct CycleBreaker {
    maps: HashMap<usize, (WeakMap, Charge)>,
    prune_at: usize,
}

impl CycleBreaker {
    pub fn watch(&mut self, map: &Map) {
        if self.maps.len() >= self.prune_at {
            self.maps.retain(|_, (map, _)| map.is_alive());
            self.prune_at = (2 * self.maps.len()).max(256);
            self.maps.shrink_to(self.prune_at);
        }
        let map = map.downgrade();
        self.maps.entry(map.address()).or_insert_with(|| (map, Charge::new(BYTES_PER_MAP)));
    }
}

impl Drop for CycleBreaker {
    fn drop(&mut self) {
        self.maps.values().for_each(|(map, _)| map.clear());
    }
}
