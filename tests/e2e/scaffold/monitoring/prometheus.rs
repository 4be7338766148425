//! A real Prometheus on loopback.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Cmd, Process, free_port, http_get, wait_for};

pub struct Prometheus {
    port: u16,
    _process: Process,
    _dir: TempDir,
}

impl Prometheus {
    /// Each target is a port on loopback, and gets the labels that a ServiceMonitor would give it.
    pub fn start(job: &str, namespace: &str, targets: &[u16]) -> Self {
        let target = |port: &u16| {
            let labels = json!({"namespace": namespace, "pod": format!("pod-{port}")});
            json!({"targets": [format!("127.0.0.1:{port}")], "labels": labels})
        };
        let config = json!({"scrape_configs": [{
            "job_name": job,
            "scrape_interval": "1s",
            "static_configs": targets.iter().map(target).collect::<Value>(),
        }]});
        let dir = TempDir::new().unwrap();
        fs::write(dir.path().join("prometheus.yml"), config.to_string()).unwrap();
        let port = free_port();
        let command = Cmd::new("prometheus").words("--config.file=prometheus.yml --storage.tsdb.path=data");
        let process = command.arg(format!("--web.listen-address=127.0.0.1:{port}")).dir(dir.path()).spawn();
        process.wait_for_log("Server is ready to receive web requests");
        Self { port, _process: process, _dir: dir }
    }

    /// The labels of each series that has a number now. A quantile of no observations has none.
    #[track_caller]
    pub fn query(&self, query: &str) -> Vec<Value> {
        let encoded: String = form_urlencoded::byte_serialize(query.as_bytes()).collect();
        let (code, body) = http_get(self.port, &format!("/api/v1/query?query={encoded}")).unwrap();
        assert_eq!(code, 200, "{query}: {body}");
        let reply: Value = serde_json::from_str(&body).unwrap();
        let series = reply["data"]["result"].as_array().unwrap().iter();
        series.filter(|series| series["value"][1] != "NaN").map(|series| series["metric"].clone()).collect()
    }

    #[track_caller]
    pub fn wait_for_data(&self, query: &str) -> Vec<Value> {
        wait_for(&format!("{query} gives data"), || Some(self.query(query)).filter(|all| !all.is_empty()).ok_or("none"))
    }
}
