# This repository is itself an Nginx operator, so it has the targets of a scaffolded project as well as its own.
.DEFAULT_GOAL := help

VERSION ?= $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
IMAGE_TAG_BASE ?= example.com/nginx-operator
TARGET_DIR := $(abspath $(or $(CARGO_TARGET_DIR),target))

# Setting HELM_OPERATOR uses that binary and builds none.
ifndef HELM_OPERATOR
HELM_OPERATOR := $(TARGET_DIR)/release/helm-operator
check run rootfs image-push helm-chart bundle catalog dist bench bench-inputs bench-preview bench-ui: build
endif

# Only the last step of the build gets this flag, because procedural macros cannot be linked statically.
STATIC := $(if $(filter Linux,$(shell uname -s)),-C target-feature=+crt-static)

# hack/rootfs.sh copies this folder into the image.
export LICENSES := $(TARGET_DIR)/licenses
rootfs: licenses

##@ Develop helm-operator

.PHONY: demo
demo: tools ## Install, change and remove a release on a throwaway control plane. KEEP=1 leaves it up.
	cargo build --locked
	scripts/demo '$(TARGET_DIR)/debug/helm-operator'

.PHONY: test
test: tools ## Run every test that needs no node. ARGS goes to `cargo test`.
	scripts/tools crane helm4 lua kustomize tofu terraform-provider-kubernetes
	PATH='$(CURDIR)/.tools/bin':"$$PATH" cargo test --locked --workspace --no-fail-fast $(ARGS)

.PHONY: test-node
test-node: tools ## Build the image, and test it on a real kubelet. It needs root and Docker.
	@scripts/node check
	scripts/tools crane kube-scheduler kubelet
	@# The tests use the archive of a static binary, as a release has. A debug build saves them ten minutes.
	cargo rustc --locked --bin helm-operator -- $(STATIC) -C strip=symbols
	E2E_ARCHIVE=$$(scripts/dist '$(TARGET_DIR)/debug/helm-operator' '$(TARGET_DIR)/test-dist') && export E2E_ARCHIVE && \
	  cargo test --locked --workspace --test e2e -- --ignored --show-output node:: $(ARGS)

# The simulation has a profile of its own: it needs speed, and the release profile's LTO takes long to build.
SIMULATE := cargo test --locked --lib --quiet --profile simulation \
	--config 'profile.simulation.inherits="dev"' --config profile.simulation.opt-level=2 \
	--config profile.simulation.debug-assertions=false --config profile.simulation.incremental=false
SEEDS ?= 10000
FROM ?= 0

.PHONY: simulate
simulate: ## Run the simulation on every core. SEEDS is how many seeds, and FROM is the first.
	$(SIMULATE) --no-run
	@src/simulation/run-batches '$(FROM)' '$(SEEDS)' $(SIMULATE)

.PHONY: replay
replay: ## Run the simulation's seed SEED, and print every request. A failure is shrunk first.
	SIMULATION_FROM='$(SEED)' SIMULATION_SEEDS=1 SIMULATION_TRACE=1 \
		cargo test --locked --workspace --lib --quiet every_seed_keeps_the_rules -- --nocapture

.PHONY: bench
bench: tools ## Measure under load. PEER=path adds another binary; ARGS goes to bench/load.py.
	PATH='$(CURDIR)/.tools/bin':"$$PATH" bench/load.py '$(HELM_OPERATOR)' $(if $(PEER),--vs '$(PEER)') \
		$(or $(ARGS),--count 500 --idle 60)

.PHONY: bench-inputs
bench-inputs: tools ## Measure each kind of input at its usual size and at ten times that.
	PATH='$(CURDIR)/.tools/bin':"$$PATH" bench/inputs.py '$(HELM_OPERATOR)' $(ARGS)

.PHONY: bench-preview
bench-preview: tools ## Measure `diff --all` on 1,000 resources.
	PATH='$(CURDIR)/.tools/bin':"$$PATH" bench/preview.py '$(HELM_OPERATOR)' $(ARGS)

.PHONY: bench-ui
bench-ui: tools ## Measure the fleet page with 10,000 releases. It needs Chromium and chromedriver.
	PATH='$(CURDIR)/.tools/bin':"$$PATH" bench/ui.py '$(HELM_OPERATOR)' $(ARGS)

.PHONY: lint
lint: ## Check the format of all code, lint it, and check the dependencies against deny.toml.
	scripts/lint

.PHONY: build
build: ## Build the release binary. On Linux it needs no shared library.
	cargo rustc --locked --release --bin helm-operator -- $(STATIC)

.PHONY: licenses
licenses:
	scripts/contents.py licenses '$(LICENSES)'

.PHONY: dist
dist: ## Pack the release binary into an archive under dist/, beside its checksum and bill of materials.
	scripts/dist '$(HELM_OPERATOR)'

.PHONY: tools
tools: ## Find or fetch a control plane, kubectl and Helm, and link them into .tools/bin.
	scripts/tools etcd kube-apiserver kube-controller-manager kubectl helm openssl

include src/scaffold/templates/operator.mk
