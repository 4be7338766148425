//! The charts that records in memory hold, so that each is compressed once and held once.

use std::sync::{Arc, Mutex, OnceLock, Weak};

use super::Packed;
use crate::sync::lock;

struct Known {
    chart: Weak<str>,
    /// It is filled outside the lock on all charts, because compressing a large one takes a while.
    packed: Arc<OnceLock<Packed>>,
}

static CHARTS: Mutex<Vec<Known>> = Mutex::new(Vec::new());

pub fn packed(chart: &Arc<str>, pack: impl FnOnce() -> Packed) -> Packed {
    let key = Arc::downgrade(chart);
    let mut charts = lock(&CHARTS);
    charts.retain(|known| known.chart.strong_count() > 0);
    let packed = match charts.iter().find(|known| known.chart.ptr_eq(&key)) {
        Some(known) => known.packed.clone(),
        None => charts.push_mut(Known { chart: key, packed: Arc::default() }).packed.clone(),
    };
    drop(charts);
    packed.get_or_init(pack).clone()
}

/// A chart with this JSON that is in memory already.
pub fn find(json: &str) -> Option<Arc<str>> {
    let charts: Vec<Arc<str>> = lock(&CHARTS).iter().filter_map(|known| known.chart.upgrade()).collect();
    charts.into_iter().find(|chart| **chart == *json)
}
