description: A website that runs in several clusters.
# A resource that has lost its list by mistake must be refused, because an empty list uninstalls from every cluster.
required: [clusters]
properties:
  values:
    description: The spec of the Website in every cluster.
    type: object
    properties: &website
      greeting: {type: string}
      replicas: {type: integer, minimum: 0}
  clusters:
    description: The clusters to install into. The website is uninstalled from a cluster that is taken off this list.
    type: array
    x-kubernetes-list-type: map
    x-kubernetes-list-map-keys: [name]
    items:
      type: object
      required: [name]
      properties:
        name:
          description: The Secret in this namespace that holds the cluster's credentials.
          type: string
          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
          maxLength: 30
        wave:
          description: A change reaches this cluster only once those of lower waves are Ready with it.
          type: integer
          default: 0
        values:
          description: The values that differ in this cluster.
          type: object
          properties: *website
