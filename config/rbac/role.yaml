apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: manager-role
rules:
# To tell whether a namespace is being deleted.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
# Helm keeps each revision of a release in a Secret.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
# To report on custom resources.
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
# To say why a Pod is not ready. The operator also works without this.
- apiGroups: [""]
  resources: [events, pods]
  verbs: [list]

# Nginx (demo.example.com/v1alpha1), and what helm-charts/nginx can create or look up.
- apiGroups: [demo.example.com]
  resources: [nginxes, nginxes/finalizers, nginxes/status]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [""]
  resources: [serviceaccounts, services]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [networking.k8s.io]
  resources: [ingresses]
  verbs: [get, list, watch, create, update, patch, delete]

# +kubebuilder:scaffold:rules
