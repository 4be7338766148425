# Each entry ties a kind of custom resource to a chart. `helm-operator create api` adds one.
- group: demo.example.com
  version: v1alpha1
  kind: Nginx
  chart: helm-charts/nginx
# +kubebuilder:scaffold:watch
