//! The charts from repositories that are held in memory, for all watches together.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use helm_chart::HelmVersion;

use crate::memory::{Background, MIB, SetAside, Shortage};
use crate::storage::ChartId;
use crate::sync::lock;
use crate::watches::LoadedChart;

/// A chart holds about the size of its files, and its parsed templates add as much again up to this.
const MAX_PARSED: usize = 2 * MIB;

/// The default one has no limit, and is for commands other than `run`.
#[derive(Default)]
pub struct Library {
    pub(super) memory: Background,
    /// The most recently used comes first.
    held: Mutex<VecDeque<Held>>,
}

struct Held {
    id: ChartId,
    chart: Arc<LoadedChart>,
    memory: SetAside,
}

impl Library {
    pub fn new(memory: Background) -> Arc<Self> {
        let library = Arc::new(Self { memory, held: Mutex::default() });
        let weak = Arc::downgrade(&library);
        library.memory.reclaim_with(move || weak.upgrade().is_some_and(|library| library.drop_one_unused()));
        library
    }

    pub(super) fn get(&self, name: &str, id: &ChartId, helm: HelmVersion) -> Option<Arc<LoadedChart>> {
        let mut held = lock(&self.held);
        let is_wanted =
            |held: &Held| held.id == *id && held.chart.helm.name() == name && held.chart.helm.helm_version() == helm;
        let position = held.iter().position(is_wanted)?;
        let found = held.remove(position)?;
        let chart = found.chart.clone();
        held.push_front(found);
        Some(chart)
    }

    /// Drops the charts that were used longest ago, so that a third of what can be set aside stays free for downloads.
    pub(super) fn add(&self, id: ChartId, chart: Arc<LoadedChart>) -> Result<(), Shortage> {
        let bytes = chart.helm.size() + chart.helm.size().min(MAX_PARSED);
        let room = (self.memory.set_aside_limit() / 3 * 2).saturating_sub(bytes);
        let mut held = lock(&self.held);
        while held.iter().map(|held| held.memory.bytes()).sum::<usize>() > room {
            held.pop_back();
        }
        // Setting memory aside may call `drop_one_unused`.
        drop(held);
        let mut memory = self.memory.set_aside_nothing();
        memory.resize(bytes)?;
        lock(&self.held).push_front(Held { id, chart, memory });
        Ok(())
    }

    /// Drops the chart that was used longest ago. One that a reconcile has just now would free nothing.
    fn drop_one_unused(&self) -> bool {
        let mut held = lock(&self.held);
        let unused = held.iter().rposition(|held| Arc::strong_count(&held.chart) == 1);
        unused.and_then(|position| held.remove(position)).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::{Budget, Share, Size};
    use crate::sha256::Sha256;
    use crate::testing;

    #[test]
    fn the_chart_that_was_used_longest_ago_makes_room() {
        let chart = testing::watch(serde_json::json!({})).chart.bundled().unwrap().clone();
        // Charts get ten parts in 27 of the budget, so this holds two and not three.
        let budget = Budget::new(7 * 2 * chart.helm.size());
        let library = Library::new(Background::new(&budget));
        let id = |version: &str| ChartId { version: version.into(), digest: Sha256::of(version.as_bytes()) };
        let has = |version| library.get("app", &id(version), HelmVersion::V3).is_some();
        for version in ["1.0.0", "2.0.0"] {
            library.add(id(version), chart.clone()).unwrap();
        }
        assert!(has("1.0.0"));
        library.add(id("3.0.0"), chart.clone()).unwrap();
        assert_eq!(["1.0.0", "2.0.0", "3.0.0"].map(has), [true, false, true]);
        assert_eq!(budget.used(), 2 * 2 * chart.helm.size());
    }

    #[test]
    fn a_release_that_needs_the_memory_gets_it_from_the_charts_that_are_not_in_use() {
        let load = || testing::watch(serde_json::json!({})).chart.bundled().unwrap().clone();
        let budget = Budget::new(48 * MIB);
        let library = Library::new(Background::new(&budget));
        let id = ChartId { version: "1.0.0".into(), digest: Sha256::of(b"") };
        let in_use = Arc::new(LoadedChart::new(load().helm.for_helm(HelmVersion::V3).unwrap()));
        library.add(id, in_use.clone()).unwrap();
        let reserve = |bytes| Share::new(&budget, Size::Large).reserve(bytes).map(drop);

        assert!(matches!(reserve(40 * MIB), Err(Shortage::BesideCharts { .. })));
        drop(in_use);
        assert!(matches!(reserve(40 * MIB + 1), Err(Shortage::NeverFits { .. })));
        assert_eq!((reserve(40 * MIB), budget.used()), (Ok(()), 0));
    }
}
