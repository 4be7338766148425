# The manager's image. Targets that hand it to a cluster or a registry have no default for it.
IMG ?=
# An image that holds the runtime. Empty builds one from HELM_OPERATOR, which needs no registry.
BASE_IMAGE ?=
# What `make base-image` calls the runtime alone.
BASE_IMG ?= helm-operator:latest

BUNDLE_IMG ?= $(IMAGE_TAG_BASE)-bundle:v$(VERSION)
CHANNELS ?= alpha
DEFAULT_CHANNEL ?=
# The earlier version that OLM upgrades to VERSION.
REPLACES ?=
CATALOG_IMG ?= $(IMAGE_TAG_BASE)-catalog:v$(VERSION)
# An image that holds opm, in place of the one that catalog.Dockerfile names.
OPM_IMAGE ?=

HELM_OPERATOR ?= helm-operator
CONTAINER_TOOL ?= docker
KUBECTL ?= kubectl
export KUBECTL

# Server-side, because a large CRD does not fit in the annotation that a client-side apply writes.
APPLY = $(KUBECTL) apply --server-side --force-conflicts
# This fails, rather than waits, in the moment before a new CRD has conditions. So it is tried twice.
AWAIT_CRDS = $(KUBECTL) wait --for=condition=Established --timeout=60s -f config/crd/bases

# `make docker-build docker-push deploy` means that order, with -j too.
.NOTPARALLEL:

.PHONY: help
help: ## List the targets.
	@awk -F ':.*## ' '/^##@/ { print "\n" substr($$0, 5) } /^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: need-img
need-img:
	@test -n '$(IMG)' || { \
	  echo 'IMG is not set. Name an image that the cluster can pull, for example:'; \
	  echo '  make docker-build docker-push deploy IMG=$(IMAGE_TAG_BASE):v$(VERSION)'; exit 1; } >&2

##@ Try the operator

.PHONY: check
check: ## Check that watches, charts, samples, CRDs and RBAC agree.
	'$(HELM_OPERATOR)' check --strict

.PHONY: test-alerts
test-alerts: ## Run the unit tests of the alerts. Needs promtool.
	hack/test-alerts.sh

.PHONY: install
install: ## Install the CRDs into the current cluster.
	$(APPLY) -k config/crd
	@$(AWAIT_CRDS) 2>/dev/null || $(AWAIT_CRDS)

.PHONY: run
run: ## Run the operator here, against the current cluster. ARGS adds flags.
	'$(HELM_OPERATOR)' run $(ARGS)

.PHONY: uninstall
uninstall: ## Remove the CRDs. Refuses while custom resources exist, unless FORCE=1.
	@hack/remove.sh config/crd

##@ Ship the operator

.PHONY: rootfs
rootfs:
	rm -rf bin/rootfs && mkdir -p bin/rootfs
	$(if $(BASE_IMAGE),,hack/rootfs.sh '$(HELM_OPERATOR)' bin/rootfs)

.PHONY: docker-build
docker-build: rootfs ## Build the image IMG. Pulls nothing, unless BASE_IMAGE is set.
	$(CONTAINER_TOOL) build $(if $(BASE_IMAGE),--build-arg 'BASE_IMAGE=$(BASE_IMAGE)') -t '$(or $(IMG),controller:latest)' .

.PHONY: base-image
base-image: override BASE_IMAGE =
base-image: rootfs ## Build the runtime alone, as BASE_IMG, for the FROM line of another project.
	$(CONTAINER_TOOL) build --target runtime -t '$(BASE_IMG)' .

.PHONY: docker-push
docker-push: need-img ## Push the image IMG.
	$(CONTAINER_TOOL) push '$(IMG)'

.PHONY: image-push
image-push: need-img ## Build and push IMG for every platform of BASE_IMAGE, with no container engine.
	@test -n '$(BASE_IMAGE)' || { echo 'BASE_IMAGE is not set. Name an image that holds the runtime.'; exit 1; } >&2
	'$(HELM_OPERATOR)' image --base '$(BASE_IMAGE)' --push '$(IMG)'

.PHONY: build-installer
build-installer: need-img ## Write dist/install.yaml, which deploys the image IMG.
	mkdir -p dist
	hack/manifests.sh '$(IMG)' config/default >dist/install.yaml || { rm dist/install.yaml; exit 1; }

.PHONY: deploy
deploy: build-installer ## Deploy the CRDs and the image IMG to the current cluster.
	$(APPLY) -f dist/install.yaml
	@$(AWAIT_CRDS) 2>/dev/null || $(AWAIT_CRDS)

.PHONY: undeploy
undeploy: ## Remove the operator and the CRDs. Refuses while custom resources exist, unless FORCE=1.
	@hack/remove.sh config/default

##@ Publish the operator

.PHONY: helm-chart
helm-chart: need-img ## Write a Helm chart that installs the image IMG, at VERSION, into dist/chart.
	$(KUBECTL) kustomize config/default | '$(HELM_OPERATOR)' chart --version '$(VERSION)' --image '$(IMG)'

.PHONY: bundle
bundle: need-img ## Write an OLM bundle of the image IMG, at VERSION, into bundle/.
	hack/manifests.sh '$(IMG)' config/manifests | '$(HELM_OPERATOR)' bundle --version '$(VERSION)' \
	  --channels '$(CHANNELS)' $(if $(DEFAULT_CHANNEL),--default-channel '$(DEFAULT_CHANNEL)') \
	  $(if $(REPLACES),--replaces '$(REPLACES)')

.PHONY: bundle-build
bundle-build: ## Build the bundle's image, BUNDLE_IMG.
	$(CONTAINER_TOOL) build -f bundle.Dockerfile -t '$(BUNDLE_IMG)' .

.PHONY: bundle-push
bundle-push: ## Push the bundle's image.
	$(CONTAINER_TOOL) push '$(BUNDLE_IMG)'

.PHONY: catalog
catalog: $(if $(wildcard bundle/manifests),,bundle) ## Add the bundle of VERSION to the OLM catalog in catalog/.
	'$(HELM_OPERATOR)' catalog --version '$(VERSION)' --bundle-image '$(BUNDLE_IMG)'

.PHONY: catalog-build
catalog-build: ## Build the catalog's image, CATALOG_IMG. Pulls the image of opm.
	$(CONTAINER_TOOL) build -f catalog.Dockerfile -t '$(CATALOG_IMG)' \
	  $(if $(OPM_IMAGE),--build-arg 'OPM_IMAGE=$(OPM_IMAGE)') .

.PHONY: catalog-push
catalog-push: ## Push the catalog's image.
	$(CONTAINER_TOOL) push '$(CATALOG_IMG)'
