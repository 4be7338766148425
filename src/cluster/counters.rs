//! Counts the requests to one API server in `rest_client_requests_total`.

use std::sync::Mutex;

use http::{Method, StatusCode, Uri};
use prometheus_client::metrics::counter::Counter;

use crate::sync::lock;
use crate::telemetry::metrics::{HostLabel, METRICS};

pub struct RequestCounters {
    host: HostLabel,
    /// There are only a few, and searching them costs much less than building and hashing the labels of a series.
    known: Mutex<Vec<(Method, Option<StatusCode>, Counter)>>,
}

impl RequestCounters {
    pub fn new(server: &Uri) -> Self {
        Self { host: METRICS.host_label(server), known: Mutex::default() }
    }

    /// `code` is `None` for a request that got no reply.
    pub fn count(&self, method: &Method, code: Option<StatusCode>) {
        let mut known = lock(&self.known);
        if let Some((.., counter)) = known.iter().find(|series| (&series.0, series.1) == (method, code)) {
            counter.inc();
            return;
        }
        let label = code.as_ref().map_or("<error>", StatusCode::as_str);
        let counter = self.host.series(|host| [("code", label.into()), ("host", host), ("method", method.to_string())]);
        counter.inc();
        known.push((method.clone(), code, counter));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_method_and_code_has_its_own_series() {
        let counters = RequestCounters::new(&Uri::from_static("https://counted.test"));
        let ok = Some(StatusCode::OK);
        for (method, code) in [(Method::GET, ok), (Method::PUT, ok), (Method::GET, None), (Method::GET, ok)] {
            counters.count(&method, code);
        }
        let metrics = METRICS.encode().unwrap();
        for (code, method, count) in [("200", "GET", 2), ("200", "PUT", 1), ("<error>", "GET", 1)] {
            let line = format!(r#"{{code="{code}",host="counted.test",method="{method}"}} {count}"#);
            assert!(metrics.contains(&line), "{line}");
        }
    }
}
