# Build this with `make docker-build`, which first fills bin/rootfs.
# BASE_IMAGE names an image that already holds the runtime, to use in place of the first stage.
ARG BASE_IMAGE=runtime

# The runtime, with the entrypoint, user and home of operator-sdk's helm-operator image.
FROM scratch AS runtime
COPY bin/rootfs/ /
ENV HOME=/opt/helm USER_NAME=helm USER_UID=1001 PATH=/usr/local/bin
WORKDIR /opt/helm
USER 1001
ENTRYPOINT ["/usr/local/bin/helm-operator", "run", "--watches-file=./watches.yaml"]

FROM ${BASE_IMAGE}
# The owner is set so that the files are readable whatever the umask of the checkout.
COPY --chown=1001:0 watches.yaml /opt/helm/watches.yaml
COPY --chown=1001:0 helm-charts /opt/helm/helm-charts
