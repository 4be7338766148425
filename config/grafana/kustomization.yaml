apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
- name: dashboard
  namespace: system
  # The sidecar writes the keys of all such ConfigMaps into one folder, so this one has the project's name.
  files:
  - nginx-operator.json=dashboard.json
  options:
    disableNameSuffixHash: true
    labels:
      grafana_dashboard: "1"
