# One release in one cluster.
- group: fleet.example.com
  version: v1alpha1
  kind: Website
  chart: helm-charts/website
  allow: [cluster]
  createNamespace: true
  api:
    expose: [greeting, replicas]
  outputs:
    available:
      kind: Deployment
      expression: status.?availableReplicas.orValue(0)
      column: true

# A Website for each cluster of a list. Its own release is in the operator's cluster, and holds nothing else.
- group: fleet.example.com
  version: v1alpha1
  kind: WebsiteSet
  chart: helm-charts/website-set
  syncWaves: true
  timeout: 10m
  api:
    expose: [clusters, values]
    schema: api/website-set.yaml
