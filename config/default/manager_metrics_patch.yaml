# Serves metrics over HTTPS, and only to callers that RBAC allows to get /metrics.
- op: add
  path: /spec/template/spec/containers/0/args/-
  value: --metrics-bind-address=:8443
- op: add
  path: /spec/template/spec/containers/0/args/-
  value: --metrics-secure
- op: add
  path: /spec/template/spec/containers/0/args/-
  value: --metrics-require-rbac
