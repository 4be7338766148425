apiVersion: v1
kind: Namespace
metadata:
  name: system
  labels:
    control-plane: controller-manager
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: controller-manager
  namespace: system
  labels:
    control-plane: controller-manager
spec:
  replicas: 1
  selector:
    matchLabels:
      control-plane: controller-manager
      app.kubernetes.io/name: "nginx-operator"
  template:
    metadata:
      labels:
        control-plane: controller-manager
        app.kubernetes.io/name: "nginx-operator"
      annotations:
        kubectl.kubernetes.io/default-container: manager
    spec:
      serviceAccountName: controller-manager
      terminationGracePeriodSeconds: 10
      # Together with the container's, this meets the "restricted" Pod Security level.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: manager
        image: controller:latest
        args:
        - --leader-elect
        - --leader-election-id=nginx-operator
        - --health-probe-bind-address=:8081
        env:
        # Namespaces to watch, with commas between them. Empty means all.
        - name: WATCH_NAMESPACE
          value: ""
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        livenessProbe:
          httpGet:
            path: /healthz
            port: 8081
          periodSeconds: 20
        readinessProbe:
          httpGet:
            path: /readyz
            port: 8081
          periodSeconds: 10
        resources:
          requests:
            cpu: 10m
            memory: 64Mi
          limits:
            cpu: 500m
            memory: 128Mi
