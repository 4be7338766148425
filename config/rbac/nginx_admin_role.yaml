# For people who may do anything with Nginx resources.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nginx-admin-role
rules:
- apiGroups: [demo.example.com]
  resources: [nginxes]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [demo.example.com]
  resources: [nginxes/status]
  verbs: [get]
