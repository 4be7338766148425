# What the spec leaves out has its default. `kubectl explain nginxes.spec` lists what it can set.
apiVersion: demo.example.com/v1alpha1
kind: Nginx
metadata:
  name: nginx-sample
spec: {}
