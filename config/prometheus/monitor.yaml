apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: controller-manager-metrics-monitor
  namespace: system
spec:
  # The alerts and the dashboard select by `job`. It would otherwise be the Service's name, which namePrefix changes.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      control-plane: controller-manager
      app.kubernetes.io/name: "nginx-operator"
  endpoints:
  - port: https
    scheme: https
    path: /metrics
    bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
    tlsConfig:
      # The manager signs its own certificate unless tls.crt and tls.key are mounted at
      # /tmp/k8s-metrics-server/serving-certs. Once they are, name their CA here instead.
      insecureSkipVerify: true
