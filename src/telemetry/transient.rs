//! Metrics with a label whose values come and go, such as the host of a remote cluster. A value's series are removed when
//! nothing uses it any more, or they would pile up for as long as the process runs.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};

use prometheus_client::metrics::family::Family;

use crate::sync::lock;

type Labels<const N: usize> = [(&'static str, String); N];

pub struct TransientFamily<const N: usize, M> {
    family: Family<Labels<N>, M>,
    values: Mutex<BTreeMap<String, InUse<N>>>,
}

#[derive(Default)]
struct InUse<const N: usize> {
    users: usize,
    series: HashSet<Labels<N>>,
}

/// Keeps the series of one value of the label.
pub struct LabelValue<const N: usize, M> {
    family: Arc<TransientFamily<N, M>>,
    value: String,
}

impl<const N: usize, M> TransientFamily<N, M> {
    pub fn new(family: Family<Labels<N>, M>) -> Arc<Self> {
        Arc::new(Self { family, values: Mutex::default() })
    }

    pub fn hold(self: &Arc<Self>, value: &str) -> LabelValue<N, M> {
        lock(&self.values).entry(value.into()).or_default().users += 1;
        LabelValue { family: self.clone(), value: value.into() }
    }
}

impl<const N: usize, M: Clone> LabelValue<N, M> {
    /// `labels` makes all the labels of the series from this value.
    pub fn series(&self, labels: impl FnOnce(String) -> Labels<N>) -> M {
        let labels = labels(self.value.clone());
        let metric = self.family.family.get_or_create_owned(&labels);
        if let Some(in_use) = lock(&self.family.values).get_mut(&self.value) {
            in_use.series.insert(labels);
        }
        metric
    }
}

impl<const N: usize, M> Drop for LabelValue<N, M> {
    fn drop(&mut self) {
        let mut values = lock(&self.family.values);
        let Some(in_use) = values.get_mut(&self.value) else { return };
        in_use.users -= 1;
        if in_use.users == 0 {
            for labels in &in_use.series {
                self.family.family.remove(labels);
            }
            values.remove(&self.value);
        }
    }
}

#[cfg(test)]
mod tests {
    use prometheus_client::metrics::counter::Counter;

    use super::*;

    #[test]
    fn the_series_of_a_value_go_with_its_last_user() {
        let requests = TransientFamily::<2, Counter>::new(Family::default());
        let [first, second, other] = ["edge", "edge", "local"].map(|host| requests.hold(host));
        let count = |host: &LabelValue<2, Counter>, code: &str| {
            host.series(|host| [("code", code.into()), ("host", host)]).inc() + 1
        };
        assert_eq!([count(&first, "200"), count(&first, "404"), count(&other, "200")], [1, 1, 1]);
        drop(first);
        assert_eq!(count(&second, "200"), 2);
        drop(second);
        let exists =
            |(host, code): (&str, &str)| requests.family.get(&[("code", code.into()), ("host", host.into())]).is_some();
        assert_eq!([("edge", "200"), ("edge", "404"), ("local", "200")].map(exists), [false, false, true]);
        assert_eq!(lock(&requests.values).len(), 1);
    }
}
