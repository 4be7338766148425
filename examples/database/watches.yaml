- group: data.example.com
  version: v1alpha1
  kind: Database
  chart: helm-charts/database
  api:
    schema: api/database.yaml
    mappings:
      image.tag: string(spec.version)
      maxConnections: "spec.size == 'large' ? 400 : 50"
      resources.limits.memory: "{'small': '512Mi', 'large': '4Gi'}[spec.size]"
  outputs:
    endpoint:
      kind: Service
      expression: metadata.name + '.' + metadata.namespace + '.svc:' + string(spec.ports[0].port)
      column: true
  tests: require
  policy:
    namespaces: [.]
