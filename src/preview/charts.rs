//! The charts of all watches, for the commands that show what the operator would do.

use std::sync::Arc;

use crate::charts::{Covered, Installed, NoChart, OnDemand, PullSecrets, WantedChart};
use crate::cluster::Api;
use crate::release::Error;
use crate::watches::{Grant, Settings, Watch, WatchedChart};

/// Nothing is fetched until a chart is asked for.
pub struct Charts(Vec<(Arc<Watch>, OnDemand)>);

impl Charts {
    /// With no cluster, a repository is reached with the user's own logins.
    pub fn new(watches: &[Arc<Watch>]) -> Self {
        let on_demand = |watch: &Arc<Watch>| {
            Some((watch.clone(), OnDemand::new(watch.chart.repository()?, watch.helm_version, None)))
        };
        Self(watches.iter().filter_map(on_demand).collect())
    }

    /// Like `new`, but a `pullSecret` is used if the user can read it in their own namespace, as `make run` would.
    pub async fn in_cluster(watches: &[Arc<Watch>], api: &Api) -> Self {
        let secrets = PullSecrets { api: api.clone(), namespace: api.default_namespace().to_owned() };
        let mut charts = Self::new(watches);
        for (watch, on_demand) in &mut charts.0 {
            if let Some(chart) = watch.chart.repository()
                && let Some(name) = &chart.pull_secret
                && secrets.read(name).await.is_ok()
            {
                *on_demand = OnDemand::new(chart, watch.helm_version, Some(secrets.clone()));
            }
        }
        charts
    }

    pub async fn wanted(
        &self,
        watch: &Arc<Watch>,
        settings: &Settings,
        installed: &Installed,
    ) -> Result<WantedChart, Error> {
        if let WatchedChart::Bundled { chart, .. } = &watch.chart {
            return Ok(WantedChart::Bundled(chart.clone()));
        }
        self.of(watch).wanted(settings.chart_version.as_ref(), installed).await.map_err(|error| match error {
            NoChart::Pin(error) => error.into(),
            unavailable @ NoChart::Repository(_) => Error::ChartUnavailable(unavailable.to_string()),
        })
    }

    pub async fn covered(&self, watch: &Arc<Watch>) -> Result<Covered, NoChart> {
        match watch.chart.bundled() {
            Some(chart) => Ok(Covered { charts: vec![chart.clone()], skipped: Vec::new() }),
            None => self.of(watch).covered(watch.allow.contains(&Grant::ChartVersion)).await,
        }
    }

    fn of(&self, watch: &Arc<Watch>) -> &OnDemand {
        let found = self.0.iter().find(|(known, _)| Arc::ptr_eq(known, watch));
        &found.expect("these charts were made for the same watches").1
    }
}
