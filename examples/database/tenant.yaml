apiVersion: v1
kind: Namespace
metadata:
  name: orders
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: team
  namespace: orders
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: team-manages-databases
  namespace: orders
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  # `make deploy` puts the project's name in front of this.
  name: database-editor-role
subjects:
- kind: ServiceAccount
  name: team
  namespace: orders
