apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: nginx-operator-system
namePrefix: nginx-operator-
labels:
- includeTemplates: true
  pairs:
    app.kubernetes.io/name: "nginx-operator"
    app.kubernetes.io/managed-by: kustomize

resources:
- ../crd
- ../rbac
- ../manager
- metrics_service.yaml
# A ServiceMonitor and alerts, for clusters that run the Prometheus operator.
#- ../prometheus
# A dashboard, in a ConfigMap that Grafana's sidecar loads.
#- ../grafana
# A NetworkPolicy that admits scrapes only from namespaces labelled metrics=enabled.
#- ../network-policy

patches:
- path: manager_metrics_patch.yaml
  target:
    kind: Deployment
