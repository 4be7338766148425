# For people who may do anything with Nginx resources.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nginx-admin-role
  labels:
    # Whoever has Kubernetes' own role of this name in a namespace gets these rights there.
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [demo.example.com]
  resources: [nginxes]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [demo.example.com]
  resources: [nginxes/status]
  verbs: [get]
