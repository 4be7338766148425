# For people who only read Nginx resources.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nginx-viewer-role
  labels:
    # Whoever has Kubernetes' own role of this name in a namespace gets these rights there.
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [demo.example.com]
  resources: [nginxes]
  verbs: [get, list, watch]
- apiGroups: [demo.example.com]
  resources: [nginxes/status]
  verbs: [get]
