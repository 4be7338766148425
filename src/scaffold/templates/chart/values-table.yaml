# The values that `helm-operator chart` can give a chart. Each description is also the comment in values.yaml.
- key: image
  schema:
    description: |-
      The operator's image. A digest wins over the tag, so set it to "" when you change the tag.
      Without a pullPolicy, Kubernetes chooses one.
    type: object
    additionalProperties: false
    required: [repository]
    properties:
      repository: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._-]*((:[0-9]+)?(/[a-z0-9._-]+)+)?$"}
      tag: {type: string, pattern: "^([A-Za-z0-9_][A-Za-z0-9._-]*)?$"}
      digest: {type: string, pattern: "^([a-z0-9]+:[a-f0-9]{32,})?$"}
      pullPolicy: {enum: ["", Always, IfNotPresent, Never]}
- key: imagePullSecrets
  schema:
    description: "Secrets in the release's namespace for pulling that image, each as `name: NAME`."
    type: array
    items: {type: object, additionalProperties: false, required: [name], properties: {name: {type: string}}}
- key: replicaCount
  schema:
    description: The number of Pods. One of them works, and the others wait to take over.
    type: integer
    minimum: 0
- key: resources
  schema:
    description: The requests and limits of the manager's container.
    type: object
    additionalProperties: false
    properties:
      requests: &quantities
        type: object
        propertyNames: {pattern: "^(cpu|memory|ephemeral-storage|hugepages-.+|.+/.+)$"}
        additionalProperties:
          type: [string, number]
          pattern: "^[0-9.]+([numkMGTPE]|[KMGTPE]i|[eE][-+]?[0-9]+)?$"
      limits: *quantities
      claims: {type: array, items: {type: object}}
- key: watchNamespaces
  schema:
    description: |-
      The namespaces whose custom resources the operator serves. Its rights do not change with this list.
      Empty means all, unless WATCH_NAMESPACE is set in templates/_helpers.tpl.
    type: array
    items: {type: string, pattern: "^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$"}
- key: env
  schema:
    description: |-
      Further variables for the manager, as in a container's `env`.
      Each replaces the variable of the same name in templates/_helpers.tpl.
    type: array
    items:
      type: object
      additionalProperties: false
      required: [name]
      properties: {name: {type: string, minLength: 1}, value: {type: string}, valueFrom: {type: object}}
- key: extraArgs
  schema:
    description: Further flags for the manager, such as --zap-log-level=debug. The last one of a name wins.
    type: array
    items: {type: string}
- key: podLabels
  schema: &strings
    description: Further labels for the operator's Pods. Those that the chart sets cannot be changed.
    type: object
    additionalProperties: {type: string}
- key: podAnnotations
  schema:
    <<: *strings
    description: Further annotations for the operator's Pods. Those that the chart sets cannot be changed.
- key: nodeSelector
  schema:
    <<: *strings
    description: The labels that a node must have to run the operator.
- key: tolerations
  schema:
    description: The taints that the operator's Pods tolerate.
    type: array
    items:
      type: object
      additionalProperties: false
      properties:
        key: {type: string}
        operator: {type: string}
        value: {type: string}
        effect: {enum: ["", NoSchedule, PreferNoSchedule, NoExecute]}
        tolerationSeconds: {type: integer}
- key: affinity
  schema:
    description: The affinity of the operator's Pods.
    type: object
    additionalProperties: false
    properties:
      nodeAffinity: &affinity
        type: object
        additionalProperties: false
        properties:
          requiredDuringSchedulingIgnoredDuringExecution: {type: [object, array]}
          preferredDuringSchedulingIgnoredDuringExecution: {type: array}
      podAffinity: *affinity
      podAntiAffinity: *affinity
- key: topologySpreadConstraints
  schema:
    description: How the operator's Pods are spread over nodes and zones.
    type: array
    items: {type: object, required: [maxSkew, topologyKey, whenUnsatisfiable]}
- key: priorityClassName
  schema:
    description: The PriorityClass of the operator's Pods.
    type: string
- key: crds
  schema:
    description: Whether the chart installs and upgrades the CRDs. It never deletes them.
    type: object
    additionalProperties: false
    required: [install]
    properties: {install: {type: boolean}}
- key: prometheus
  schema:
    description: Whether the chart installs its monitors and alerts, which need the Prometheus operator's CRDs.
    type: object
    additionalProperties: false
    required: [enabled]
    properties: {enabled: {type: boolean}}

# A chart that has this one as a dependency passes these down.
- key: global
  fromParent: true
  schema: {type: object}
- key: enabled
  fromParent: true
  schema: {description: The `condition` of a parent chart's dependency., type: boolean}
