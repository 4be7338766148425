image:
  # The image's name, without a tag.
  repository: postgres
  # The image's tag.
  tag: "17"
# Requests and limits of the server.
resources: {}
# How many clients may be connected at a time.
maxConnections: 100
# The size of the volume. Kubernetes does not let it change later.
storage: 10Gi
