# The spec holds the chart's defaults. Keep only what you change, and the rest will follow the chart.
apiVersion: demo.example.com/v1alpha1
kind: Nginx
metadata:
  name: nginx-sample
spec:
  # How many Pods to run. Ignored while autoscaling is enabled.
  replicaCount: 1

  # The container image.
  image:
    # The image's name, without a tag.
    repository: nginx
    # The image's tag. Empty means the chart's appVersion.
    tag: ""
    # Always, IfNotPresent or Never.
    pullPolicy: IfNotPresent

  # Secrets that hold registry credentials, each as {name: NAME}.
  imagePullSecrets: []

  # Replaces the chart's name in labels and object names.
  nameOverride: ""
  # Replaces object names entirely.
  fullnameOverride: ""

  # The port that the container listens on.
  containerPort: 80

  # Environment variables of the container, each as {name: NAME, value: VALUE}.
  env: []

  # The account that the Pods run as.
  serviceAccount:
    # Whether to create the account.
    create: true
    # The account's name. Empty means the name of the other objects, or "default" if none is created.
    name: ""
    # Whether Pods get a token for the Kubernetes API.
    automount: false
    # Annotations of the account.
    annotations: {}

  # The Service in front of the Pods.
  service:
    # ClusterIP, NodePort or LoadBalancer.
    type: ClusterIP
    # The port that the Service listens on.
    port: 80
    # The port on each node, for NodePort and LoadBalancer. 0 lets Kubernetes choose.
    nodePort: 0

  # HTTP routes from outside the cluster to the Service.
  ingress:
    # Whether to create an Ingress.
    enabled: false
    # The IngressClass. Empty means the cluster's default.
    className: ""
    # Annotations of the Ingress.
    annotations: {}
    # The host names and their paths.
    hosts:
      - host: chart-example.local
        paths:
          - path: /
            pathType: Prefix
    # Certificates, each as {secretName: NAME, hosts: [HOST]}.
    tls: []

  # Scaling by load. The targets are shares of resources.requests, so set those too.
  autoscaling:
    # Whether to create a HorizontalPodAutoscaler.
    enabled: false
    # The fewest Pods.
    minReplicas: 1
    # The most Pods.
    maxReplicas: 10
    # The average CPU use to aim for. 0 leaves CPU out.
    targetCPUUtilizationPercentage: 80
    # The average memory use to aim for. 0 leaves memory out.
    targetMemoryUtilizationPercentage: 0

  # Requests and limits of the container.
  resources: {}

  # When to restart the container.
  livenessProbe:
    httpGet:
      path: /
      port: http
  # When to send traffic to the container.
  readinessProbe:
    httpGet:
      path: /
      port: http

  # Volumes of the Pods.
  volumes: []
  # Where the container mounts those volumes.
  volumeMounts: []

  # Annotations of the Pods.
  podAnnotations: {}
  # More labels for the Pods.
  podLabels: {}
  # The security context of the Pods.
  podSecurityContext: {}
  # The security context of the container.
  securityContext: {}

  # Labels that a node must have to run the Pods.
  nodeSelector: {}
  # Taints that the Pods tolerate.
  tolerations: []
  # Which nodes and Pods the Pods are drawn to or kept from.
  affinity: {}
