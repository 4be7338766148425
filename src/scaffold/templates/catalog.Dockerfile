# Build this with `make catalog-build`. OPM_IMAGE holds opm, the program that serves a catalog to OLM.
ARG OPM_IMAGE=quay.io/operator-framework/opm:latest
FROM ${OPM_IMAGE}

# OLM finds the catalog by this label.
LABEL operators.operatorframework.io.index.configs.v1=/configs
# The owner is set so that the files are readable whatever the umask of the checkout.
COPY --chown=1001:0 catalog /configs

# With a cache in the image, the Pod is ready sooner. An invalid catalog also fails here, and not in a cluster.
RUN ["/bin/opm", "serve", "/configs", "--cache-dir=/tmp/cache", "--cache-only"]
ENTRYPOINT ["/bin/opm"]
CMD ["serve", "/configs", "--cache-dir=/tmp/cache"]
