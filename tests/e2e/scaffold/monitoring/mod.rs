//! The scaffolded alerts and dashboard, against `promtool` and a Prometheus that scrapes the operator.

mod prometheus;

use std::fs;

use serde_json::{Value, json};

use self::prometheus::Prometheus;
use super::Project;
use crate::support::templates::{DEPLOYMENT, MESSAGE};
use crate::support::{Cmd, Process, TestEnv, eventually, free_port, http_get, skip_without};

const ALERTS: [&str; 4] = ["ReleaseNotReady", "RolloutStalled", "NoLeader", "WatchDown"];

#[test]
fn the_alerts_pass_their_unit_tests_and_a_changed_one_does_not() {
    if skip_without("promtool", Cmd::new("promtool").arg("--version")) {
        return;
    }
    // YAML reads this name as a number, wherever it lacks quotes.
    let project = Project::init("1234", "");
    project.make("test-alerts").run();
    project.replace("config/prometheus/alerts.yaml", "for: 15m", "for: 1m");
    project.make("test-alerts").fails();
}

#[test]
fn an_older_project_gets_the_same_files_by_following_the_docs() {
    let project = Project::init("1234", "--group demo --version v1 --kind Web");
    let files = project.files();
    for folder in ["config/grafana", "config/prometheus"] {
        fs::remove_dir_all(project.dir.join(folder)).unwrap();
    }
    fs::remove_file(project.dir.join("hack/test-alerts.sh")).unwrap();
    project.follow("docs/monitoring.md", "In an older project").env("TMPDIR", project.dir.parent().unwrap()).run();
    assert!(project.files() == files);
}

#[test]
fn every_alert_and_dashboard_query_finds_the_operators_metrics() {
    if skip_without("Prometheus", Cmd::new("prometheus").arg("--version")) {
        return;
    }
    let deployed = Deployed::new();
    let ports = [free_port(), free_port()];
    let prometheus = Prometheus::start(&deployed.job, "system", &ports);
    // The unit tests cover `for`, so here an alert fires as soon as its expression gives data.
    let firing =
        || Vec::from_iter(ALERTS.into_iter().filter(|name| !prometheus.query(deployed.alert(name)).is_empty()));
    assert_eq!(firing(), ["NoLeader"]);

    let env = TestEnv::new("alerts", &[MESSAGE]);
    let replicas = start_leader_and_standby(&env, ports);
    prometheus.wait_for_data("count(leader_election_master_status) == 2 and count(helm_operator_actions_total)");
    eventually("no alert fires", || firing().is_empty());

    for name in ["a", "b", "c"] {
        env.apply_resource(name, json!({}), &[]);
        env.wait_for_ready(name);
    }
    // No Pod ever runs, so the first release that gets this stops the rollout. The operator may not watch it either.
    env.write("chart/templates/1.yaml", DEPLOYMENT);
    prometheus.wait_for_data("helm_operator_rollout_queued == 2 and helm_operator_rollout_upgrading == 1");
    eventually("three alerts fire", || firing() == ["ReleaseNotReady", "RolloutStalled", "WatchDown"]);
    let stuck = assert_one_release_is_not_ready(&env, &prometheus);
    let labels = json!({"job": deployed.job, "group": env.group, "kind": "App", "namespace": env.name, "name": stuck});
    assert!(prometheus.query(deployed.alert("ReleaseNotReady")).contains(&labels));
    assert_eq!(prometheus.wait_for_data(deployed.alert("WatchDown"))[0]["kind"], "Deployment");
    let (_, of_standby) = http_get(ports[1], "/metrics").unwrap();
    assert!(!of_standby.contains("helm_operator_release"), "{of_standby}");

    deployed.assert_the_dashboard_has_data(&prometheus);

    env.patch(&env.resource(&stuck), json!({"metadata": {"annotations": {"helm-operator.rs/suspend": "true"}}}));
    eventually("the rollout has moved", || !firing().contains(&"RolloutStalled"));
    drop(replicas);
    prometheus.wait_for_data(deployed.alert("NoLeader"));
}

fn start_leader_and_standby(env: &TestEnv, ports: [u16; 2]) -> [Process; 2] {
    let chart = json!({"name": "app", "repository": "./chart", "version": "*", "interval": "1s"});
    env.write_watch(json!({"chart": chart, "maxConcurrentUpgrades": 1}));
    env.grant("get create update patch delete", "deployments leases");
    [(ports[0], "Starting workers"), (ports[1], "Waiting to become the leader")].map(|(port, started)| {
        let lease = format!("--leader-elect --leader-election-id=alerts --leader-election-namespace={}", env.name);
        let replica = env.operator_command(&format!("{lease} --metrics-bind-address=127.0.0.1:{port}")).spawn();
        replica.wait_for_log(started);
        replica
    })
}

/// Returns its name.
fn assert_one_release_is_not_ready(env: &TestEnv, prometheus: &Prometheus) -> String {
    let query = r#"helm_operator_release_not_ready{reason="Progressing"}"#;
    let found = prometheus.wait_for_data(&format!("{query} and on () count(helm_operator_release_not_ready) == 1"));
    let name = found[0]["name"].as_str().unwrap();
    env.wait_for_not_ready(name, "Progressing", "Deployment");
    name.to_owned()
}

/// What kustomize makes of a project's monitoring.
struct Deployed {
    job: String,
    rules: Vec<Value>,
    dashboard: Value,
}

impl Deployed {
    fn new() -> Self {
        let project = Project::init("watched", "");
        project.replace("config/default/kustomization.yaml", "#- ../prometheus", "- ../prometheus");
        project.replace("config/default/kustomization.yaml", "#- ../grafana", "- ../grafana");
        project.replace("config/default/kustomization.yaml", "namePrefix: ", "namePrefix: other-");
        let built = Cmd::new("kubectl").words("kustomize config/default").dir(&project.dir).run();
        let objects = helm_chart::yaml::documents(&built).unwrap();
        let find = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
        let job_label = find("ServiceMonitor")["spec"]["jobLabel"].as_str().unwrap();
        let deployed = Self {
            job: find("Service")["metadata"]["labels"][job_label].as_str().unwrap().to_owned(),
            rules: find("PrometheusRule")["spec"]["groups"][0]["rules"].as_array().unwrap().clone(),
            dashboard: serde_json::from_str(find("ConfigMap")["data"]["watched.json"].as_str().unwrap()).unwrap(),
        };
        assert_eq!(deployed.rules.len(), ALERTS.len());
        deployed
    }

    fn alert(&self, name: &str) -> &str {
        let rule = self.rules.iter().find(|rule| rule["alert"] == format!("HelmOperator{name}"));
        rule.unwrap()["expr"].as_str().unwrap()
    }

    fn assert_the_dashboard_has_data(&self, prometheus: &Prometheus) {
        let [_, job, kind] = self.dashboard["templating"]["list"].as_array().unwrap().as_slice() else {
            panic!("the dashboard has a new variable")
        };
        let expand = |query: &Value| {
            let query = query.as_str().unwrap().replace("$job", job["current"]["value"].as_str().unwrap());
            query.replace("$kind", "App").replace("$__rate_interval", "5m")
        };
        for (variable, expected) in [(job, self.job.as_str()), (kind, "App")] {
            let query = expand(&variable["query"]);
            let arguments = query.strip_prefix("label_values(").and_then(|rest| rest.strip_suffix(')')).unwrap();
            let (series, label) = arguments.rsplit_once(", ").unwrap();
            assert_eq!(prometheus.wait_for_data(series)[0][label], expected);
        }
        let panels = self.dashboard["panels"].as_array().unwrap().iter().filter(|panel| panel["type"] != "row");
        for target in panels.flat_map(|panel| panel["targets"].as_array().unwrap()) {
            let query = expand(&target["expr"]);
            // A fallback to zero would hide a misspelt metric.
            prometheus.wait_for_data(query.split(" or ").next().unwrap());
            let series = prometheus.wait_for_data(&query);
            for placeholder in target["legendFormat"].as_str().unwrap_or_default().split("{{").skip(1) {
                let (label, _) = placeholder.split_once("}}").unwrap();
                assert!(series[0][label].is_string(), "{target} gives no label {label}");
            }
        }
    }
}
