# Unit tests of alerts.yaml, for `make test-alerts`. A series has one value for each minute: `1x20` is 21 ones, and `_`
# is a minute without a value.
rule_files: [rules.yaml]
tests:
- name: A release alerts after 15 minutes, in its own namespace, until it is Ready
  interval: 1m
  input_series:
  - series: 'helm_operator_release_not_ready{job="nginx-operator", group="a.example", kind="App",
      namespace="system", exported_namespace="shop", name="web", reason="Degraded"}'
    values: 1x20 stale
  - series: 'helm_operator_release_not_ready{job="nginx-operator", group="a.example", kind="App",
      namespace="system", exported_namespace="other", name="web", reason="Suspended"}'
    values: 1x30
  alert_rule_test:
  - {alertname: HelmOperatorReleaseNotReady, eval_time: 14m, exp_alerts: []}
  - alertname: HelmOperatorReleaseNotReady
    eval_time: 16m
    exp_alerts:
    - exp_labels: {job: "nginx-operator", severity: warning, group: a.example, kind: App, namespace: shop, name: web}
      exp_annotations:
        summary: App shop/web has not been Ready for 15 minutes.
        description: >-
          The reason is Degraded.
          To see the cause, run `kubectl describe App.a.example web --namespace=shop`.
  - {alertname: HelmOperatorReleaseNotReady, eval_time: 24m, exp_alerts: []}

- name: The alert is the same if the ServiceMonitor has honorLabels
  interval: 1m
  input_series:
  - series: 'helm_operator_release_not_ready{job="nginx-operator", group="a.example", kind="App",
      namespace="shop", name="web", reason="Degraded"}'
    values: 1x20
  alert_rule_test:
  - alertname: HelmOperatorReleaseNotReady
    eval_time: 16m
    exp_alerts:
    - exp_labels: {job: "nginx-operator", severity: warning, group: a.example, kind: App, namespace: shop, name: web}
      exp_annotations:
        summary: App shop/web has not been Ready for 15 minutes.
        description: >-
          The reason is Degraded.
          To see the cause, run `kubectl describe App.a.example web --namespace=shop`.

- name: A new reason and a new leader do not start the 15 minutes again
  interval: 1m
  input_series:
  - series: 'helm_operator_release_not_ready{job="nginx-operator", group="a.example", kind="App",
      namespace="system", exported_namespace="shop", name="web", reason="RollingBack", pod="a"}'
    values: 1x7 stale
  - series: 'helm_operator_release_not_ready{job="nginx-operator", group="a.example", kind="App",
      namespace="system", exported_namespace="shop", name="web", reason="UpgradeError", pod="b"}'
    values: _x9 1x10
  alert_rule_test:
  - alertname: HelmOperatorReleaseNotReady
    eval_time: 16m
    exp_alerts:
    - exp_labels: {job: "nginx-operator", severity: warning, group: a.example, kind: App, namespace: shop, name: web}
      exp_annotations:
        summary: App shop/web has not been Ready for 15 minutes.
        description: >-
          The reason is UpgradeError.
          To see the cause, run `kubectl describe App.a.example web --namespace=shop`.

- name: A slow install and another operator's release do not alert
  interval: 1m
  input_series:
  - series: 'helm_operator_release_not_ready{job="nginx-operator", group="a.example", kind="App",
      namespace="system", exported_namespace="shop", name="web", reason="Progressing"}'
    values: 1x10 stale
  - series: 'helm_operator_release_not_ready{job="other/operator", group="a.example", kind="App",
      namespace="system", exported_namespace="shop", name="web", reason="Degraded"}'
    values: 1x20
  alert_rule_test:
  - {alertname: HelmOperatorReleaseNotReady, eval_time: 16m, exp_alerts: []}

- name: A rollout alerts when its queue stands still, also across a restart, until it moves
  interval: 1m
  input_series:
  - series: 'helm_operator_rollout_queued{job="nginx-operator", namespace="system",
      group="a.example", kind="App", pod="a"}'
    values: 7x15 stale
  - series: 'helm_operator_rollout_dequeued_total{job="nginx-operator", namespace="system",
      group="a.example", kind="App", pod="a"}'
    values: 3x15 stale
  - series: 'helm_operator_rollout_queued{job="nginx-operator", namespace="system",
      group="a.example", kind="App", pod="b"}'
    values: _x17 7x20 6x10
  - series: 'helm_operator_rollout_dequeued_total{job="nginx-operator", namespace="system",
      group="a.example", kind="App", pod="b"}'
    values: _x17 0x20 1x10
  alert_rule_test:
  - {alertname: HelmOperatorRolloutStalled, eval_time: 29m, exp_alerts: []}
  - alertname: HelmOperatorRolloutStalled
    eval_time: 31m
    exp_alerts:
    - exp_labels: {job: "nginx-operator", severity: warning, namespace: system, group: a.example, kind: App}
      exp_annotations:
        summary: The rollout of App has not moved for 30 minutes.
        description: >-
          The releases that have upgraded are not Ready, and maxConcurrentUpgrades holds back 7 more.
          Ship a fixed chart, go back to the last one, or mend or suspend those that are not Ready.
  - {alertname: HelmOperatorRolloutStalled, eval_time: 39m, exp_alerts: []}

- name: A slow rollout does not alert
  interval: 1m
  input_series:
  - series: 'helm_operator_rollout_queued{job="nginx-operator", namespace="system",
      group="a.example", kind="App"}'
    values: 9x19 8x19 7x19
  - series: 'helm_operator_rollout_dequeued_total{job="nginx-operator", namespace="system",
      group="a.example", kind="App"}'
    values: 0x19 1x19 2x19
  alert_rule_test:
  - {alertname: HelmOperatorRolloutStalled, eval_time: 35m, exp_alerts: []}
  - {alertname: HelmOperatorRolloutStalled, eval_time: 55m, exp_alerts: []}

- name: An empty queue and another operator's queue do not alert
  interval: 1m
  input_series:
  - series: 'helm_operator_rollout_queued{job="nginx-operator", namespace="system",
      group="a.example", kind="App"}'
    values: 0x40
  - series: 'helm_operator_rollout_dequeued_total{job="nginx-operator", namespace="system",
      group="a.example", kind="App"}'
    values: 0x40
  - series: 'helm_operator_rollout_queued{job="other/operator", namespace="system",
      group="a.example", kind="App"}'
    values: 7x40
  alert_rule_test:
  - {alertname: HelmOperatorRolloutStalled, eval_time: 35m, exp_alerts: []}

- name: A standby alone alerts, whatever other operators do
  interval: 1m
  input_series:
  - series: 'leader_election_master_status{job="nginx-operator", namespace="system", name="main", pod="a"}'
    values: 0x10
  - series: 'leader_election_master_status{job="other/operator", namespace="system", name="main", pod="b"}'
    values: 1x10
  - series: 'helm_operator_releases{job="other/operator", namespace="system", pod="b"}'
    values: 1x10
  alert_rule_test:
  - {alertname: HelmOperatorNoLeader, eval_time: 4m, exp_alerts: []}
  - alertname: HelmOperatorNoLeader
    eval_time: 6m
    exp_alerts:
    - exp_labels: {job: "nginx-operator", severity: critical}
      exp_annotations:
        summary: "nginx-operator has had no leader for 5 minutes."
        description: &noLeader >-
          Releases keep running, but none is installed, upgraded, repaired or reported on.
          Check the operator's Pods and their log, and that Prometheus can scrape them.

- name: An operator that is gone alerts once, and for as long as it is gone
  interval: 1m
  input_series:
  - series: 'leader_election_master_status{job="nginx-operator", namespace="system", name="main", pod="a"}'
    values: 1x5 stale
  - series: 'helm_operator_releases{job="nginx-operator", namespace="system", pod="a"}'
    values: 1x5 stale
  alert_rule_test:
  - {alertname: HelmOperatorNoLeader, eval_time: 10m, exp_alerts: []}
  - alertname: HelmOperatorNoLeader
    eval_time: 12m
    exp_alerts:
    - exp_labels: {job: "nginx-operator", severity: critical}
      exp_annotations:
        summary: "nginx-operator has had no leader for 5 minutes."
        description: *noLeader
  - alertname: HelmOperatorNoLeader
    eval_time: 2h
    exp_alerts:
    - exp_labels: {job: "nginx-operator", severity: critical}
      exp_annotations:
        summary: "nginx-operator has had no leader for 5 minutes."
        description: *noLeader

- name: A shard that is gone alerts while another has a leader
  interval: 1m
  input_series:
  - series: 'leader_election_master_status{job="nginx-operator", namespace="system", name="main", pod="a"}'
    values: 1x20
  - series: 'helm_operator_releases{job="nginx-operator", namespace="system", pod="a"}'
    values: 1x20
  - series: 'leader_election_master_status{job="nginx-operator", namespace="system", name="shard", pod="b"}'
    values: 1x5 stale
  alert_rule_test:
  - alertname: HelmOperatorNoLeader
    eval_time: 12m
    exp_alerts:
    - exp_labels: {job: "nginx-operator", severity: critical, namespace: system, name: shard}
      exp_annotations:
        summary: shard has had no leader for 5 minutes.
        description: *noLeader

- name: A change of leader does not alert
  interval: 1m
  input_series:
  - series: 'leader_election_master_status{job="nginx-operator", namespace="system", name="main", pod="a"}'
    values: 1x5 stale
  - series: 'helm_operator_releases{job="nginx-operator", namespace="system", pod="a"}'
    values: 1x5 stale
  - series: 'leader_election_master_status{job="nginx-operator", namespace="system", name="main", pod="b"}'
    values: 0x6 1x20
  - series: 'helm_operator_releases{job="nginx-operator", namespace="system", pod="b"}'
    values: _x7 1x20
  alert_rule_test:
  - {alertname: HelmOperatorNoLeader, eval_time: 6m, exp_alerts: []}
  - {alertname: HelmOperatorNoLeader, eval_time: 12m, exp_alerts: []}
  - {alertname: HelmOperatorNoLeader, eval_time: 20m, exp_alerts: []}

- name: A watch alerts after 10 minutes, until it works
  interval: 1m
  input_series:
  - series: 'helm_operator_failing_watches{job="nginx-operator", namespace="system", kind="Secret"}'
    values: 1x12 0x5
  alert_rule_test:
  - {alertname: HelmOperatorWatchDown, eval_time: 9m, exp_alerts: []}
  - alertname: HelmOperatorWatchDown
    eval_time: 11m
    exp_alerts:
    - exp_labels: {job: "nginx-operator", severity: warning, namespace: system, kind: Secret}
      exp_annotations:
        summary: "nginx-operator has not been able to watch Secret for 10 minutes."
        description: >-
          Changes to objects of this kind are seen late or not at all. The operator's log has the error.
          Check its role, the kind's CRD, and any remote cluster that it installs into.
  - {alertname: HelmOperatorWatchDown, eval_time: 14m, exp_alerts: []}

- name: A short outage and another operator's watch do not alert
  interval: 1m
  input_series:
  - series: 'helm_operator_failing_watches{job="nginx-operator", namespace="system", kind="Secret"}'
    values: 1x3 0x10
  - series: 'helm_operator_failing_watches{job="other/operator", namespace="system", kind="Service"}'
    values: 1x13
  alert_rule_test:
  - {alertname: HelmOperatorWatchDown, eval_time: 11m, exp_alerts: []}
