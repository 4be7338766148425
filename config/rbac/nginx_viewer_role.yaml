# For people who only read Nginx resources.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nginx-viewer-role
rules:
- apiGroups: [demo.example.com]
  resources: [nginxes]
  verbs: [get, list, watch]
- apiGroups: [demo.example.com]
  resources: [nginxes/status]
  verbs: [get]
