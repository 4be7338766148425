# `make test-alerts` tests these rules. It reads all that follows `spec:`, so keep that key last.
#
# Several operators can share a Prometheus, so each rule selects this one by the `job` that monitor.yaml gives it.
# No alert has a label of the Pod, so a restart or a new leader does not make it a new alert.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: controller-manager-alerts
  namespace: system
spec:
  groups:
  - name: "nginx-operator"
    rules:
    # The reason is no label of the alert, because it changes with each retry, and `for` would then start again.
    # max_over_time covers a change of leader. Prometheus renames the resource's `namespace` to `exported_namespace`,
    # unless the ServiceMonitor has honorLabels, and label_replace makes both cases the same.
    - alert: HelmOperatorReleaseNotReady
      expr: |
        max by (job, group, kind, namespace, name) (
          label_replace(
            max_over_time(helm_operator_release_not_ready{job="nginx-operator", reason!="Suspended"}[2m]),
            "namespace", "$1", "exported_namespace", "(.+)"
          )
        )
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has not been Ready for 15 minutes."
        description: >-
          {{ range printf "helm_operator_release_not_ready{job=%q, group=%q, kind=%q, name=%q}"
          $labels.job $labels.group $labels.kind $labels.name | query -}}
          {{ if eq (or .Labels.exported_namespace .Labels.namespace) $labels.namespace -}}
          The reason is {{ .Labels.reason }}. {{ end }}{{ end -}}
          To see the cause, run
          `kubectl describe {{ $labels.kind }}.{{ $labels.group }} {{ $labels.name }}
          --namespace={{ $labels.namespace }}`.

    # A rollout to many releases may take hours, so this asks whether the queue moves, and not how long it is.
    - alert: HelmOperatorRolloutStalled
      expr: |
        max by (job, namespace, group, kind) (max_over_time(helm_operator_rollout_queued{job="nginx-operator"}[2m])) > 0
        unless
        sum by (job, namespace, group, kind) (rate(helm_operator_rollout_dequeued_total{job="nginx-operator"}[5m])) > 0
      for: 30m
      labels:
        severity: warning
      annotations:
        summary: "The rollout of {{ $labels.kind }} has not moved for 30 minutes."
        description: >-
          The releases that have upgraded are not Ready, and maxConcurrentUpgrades holds back {{ $value }} more.
          Ship a fixed chart, go back to the last one, or mend or suspend those that are not Ready.

    # Only a leader reports helm_operator_releases. While one does, the second part finds any other Lease that has no
    # leader, which is that of a shard or of an installation in another namespace.
    - alert: HelmOperatorNoLeader
      expr: |
        absent(helm_operator_releases{job="nginx-operator"})
        or (
          max by (job, namespace, name) (max_over_time(leader_election_master_status{job="nginx-operator"}[1h]))
          unless on (namespace, name) leader_election_master_status{job="nginx-operator"} == 1
          and on (job) helm_operator_releases{job="nginx-operator"}
        )
      for: 5m
      labels:
        severity: critical
      annotations:
        summary: "{{ or $labels.name $labels.job }} has had no leader for 5 minutes."
        description: >-
          Releases keep running, but none is installed, upgraded, repaired or reported on.
          Check the operator's Pods and their log, and that Prometheus can scrape them.

    - alert: HelmOperatorWatchDown
      expr: |
        max by (job, namespace, kind) (helm_operator_failing_watches{job="nginx-operator"}) > 0
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: "{{ $labels.job }} has not been able to watch {{ $labels.kind }} for 10 minutes."
        description: >-
          Changes to objects of this kind are seen late or not at all. The operator's log has the error.
          Check its role, the kind's CRD, and any remote cluster that it installs into.
