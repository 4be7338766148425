apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nginxes.demo.example.com
spec:
  group: demo.example.com
  names:
    kind: Nginx
    listKind: NginxList
    plural: nginxes
    singular: nginx
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Health, type: string, jsonPath: .status.health}
    - {name: Revision, type: integer, jsonPath: .status.deployedRelease.revision}
    - {name: Chart, type: string, jsonPath: .status.deployedRelease.chartVersion}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
    schema:
      openAPIV3Schema:
        description: A release of a Helm chart.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The release's values. What is left out has the chart's default, and null removes a default.
            nullable: true
            properties:
              affinity:
                description: Which nodes and Pods the Pods are drawn to or kept from.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              autoscaling:
                description: Scaling by load. The targets are shares of resources.requests, so
                  set those too.
                nullable: true
                properties:
                  enabled:
                    description: Whether to create a HorizontalPodAutoscaler. The default is false.
                    nullable: true
                    type: boolean
                  maxReplicas:
                    description: The most Pods. The default is 10.
                    minimum: 1
                    nullable: true
                    type: integer
                  minReplicas:
                    description: The fewest Pods. The default is 1.
                    minimum: 1
                    nullable: true
                    type: integer
                  targetCPUUtilizationPercentage:
                    description: The average CPU use to aim for. 0 leaves CPU out. The default
                      is 80.
                    minimum: 0
                    nullable: true
                    type: integer
                  targetMemoryUtilizationPercentage:
                    description: The average memory use to aim for. 0 leaves memory out. The default
                      is 0.
                    minimum: 0
                    nullable: true
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              containerPort:
                description: The port that the container listens on. The default is 80.
                maximum: 65535
                minimum: 1
                nullable: true
                type: integer
              env:
                description: 'Environment variables of the container, each as {name: NAME, value:
                  VALUE}.'
                items:
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
              fullnameOverride:
                description: Replaces object names entirely.
                nullable: true
                type: string
              image:
                description: The container image.
                nullable: true
                properties:
                  pullPolicy:
                    description: Always, IfNotPresent or Never. The default is "IfNotPresent".
                    enum:
                    - Always
                    - IfNotPresent
                    - Never
                    nullable: true
                    type: string
                  repository:
                    description: The image's name, without a tag. The default is "nginx".
                    nullable: true
                    type: string
                  tag:
                    description: The image's tag. Empty means the chart's appVersion.
                    nullable: true
                    x-kubernetes-int-or-string: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              imagePullSecrets:
                description: 'Secrets that hold registry credentials, each as {name: NAME}.'
                items:
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
              ingress:
                description: HTTP routes from outside the cluster to the Service.
                nullable: true
                properties:
                  annotations:
                    description: Annotations of the Ingress.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  className:
                    description: The IngressClass. Empty means the cluster's default.
                    nullable: true
                    type: string
                  enabled:
                    description: Whether to create an Ingress. The default is false.
                    nullable: true
                    type: boolean
                  hosts:
                    description: The host names and their paths.
                    items:
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    nullable: true
                    type: array
                  tls:
                    description: 'Certificates, each as {secretName: NAME, hosts: [HOST]}.'
                    items:
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    nullable: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              livenessProbe:
                description: When to restart the container.
                nullable: true
                properties:
                  httpGet:
                    nullable: true
                    properties:
                      path:
                        description: The default is "/".
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      port:
                        description: The default is "http".
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              nameOverride:
                description: Replaces the chart's name in labels and object names.
                nullable: true
                type: string
              nodeSelector:
                description: Labels that a node must have to run the Pods.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              podAnnotations:
                description: Annotations of the Pods.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              podLabels:
                description: More labels for the Pods.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              podSecurityContext:
                description: The security context of the Pods.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              readinessProbe:
                description: When to send traffic to the container.
                nullable: true
                properties:
                  httpGet:
                    nullable: true
                    properties:
                      path:
                        description: The default is "/".
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      port:
                        description: The default is "http".
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              replicaCount:
                description: How many Pods to run. Ignored while autoscaling is enabled. The default
                  is 1.
                minimum: 0
                nullable: true
                type: integer
              resources:
                description: Requests and limits of the container.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              securityContext:
                description: The security context of the container.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              service:
                description: The Service in front of the Pods.
                nullable: true
                properties:
                  nodePort:
                    description: The port on each node, for NodePort and LoadBalancer. 0 lets
                      Kubernetes choose. The default is 0.
                    maximum: 65535
                    minimum: 0
                    nullable: true
                    type: integer
                  port:
                    description: The port that the Service listens on. The default is 80.
                    maximum: 65535
                    minimum: 1
                    nullable: true
                    type: integer
                  type:
                    description: ClusterIP, NodePort or LoadBalancer. The default is "ClusterIP".
                    enum:
                    - ClusterIP
                    - NodePort
                    - LoadBalancer
                    nullable: true
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              serviceAccount:
                description: The account that the Pods run as.
                nullable: true
                properties:
                  annotations:
                    description: Annotations of the account.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  automount:
                    description: Whether Pods get a token for the Kubernetes API. The default
                      is false.
                    nullable: true
                    type: boolean
                  create:
                    description: Whether to create the account. The default is true.
                    nullable: true
                    type: boolean
                  name:
                    description: The account's name. Empty means the name of the other objects,
                      or "default" if none is created.
                    nullable: true
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              tolerations:
                description: Taints that the Pods tolerate.
                items:
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
              volumeMounts:
                description: Where the container mounts those volumes.
                items:
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
              volumes:
                description: Volumes of the Pods.
                items:
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: What the operator last saw and did.
            type: object
            x-kubernetes-preserve-unknown-fields: true
            # Without this, tools would take a resource that the operator has not seen yet for a healthy one.
            # The field itself has no default, which would also go into every status that the Go operator writes.
            default:
              observedGeneration: -1
            properties:
              observedGeneration:
                description: The generation that this status is about, or -1 before the first.
                type: integer
                format: int64
              health:
                description: Healthy, Progressing, Degraded or Suspended.
                type: string
              conditions:
                description: Ready is true once this generation is deployed and every object is healthy.
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              deployedRelease:
                description: The name, namespace, revision, chart version and manifest of the release.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              lastHandledReconcileAt:
                description: The value of the annotation helm-operator.rs/reconcile-at that this
                  status answers.
                type: string
              outputs:
                description: What the release offers its users, such as an address.
                type: object
                x-kubernetes-preserve-unknown-fields: true
