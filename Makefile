# This repository is itself an Nginx operator, so it has the targets of a scaffolded project as well as its own.
.DEFAULT_GOAL := help

VERSION ?= $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
IMAGE_TAG_BASE ?= example.com/nginx-operator
TARGET_DIR := $(abspath $(or $(CARGO_TARGET_DIR),target))

# Setting HELM_OPERATOR uses that binary and builds none.
ifndef HELM_OPERATOR
HELM_OPERATOR := $(TARGET_DIR)/release/helm-operator
check run rootfs bundle dist bench: build
endif

##@ Develop helm-operator

.PHONY: demo
demo: tools ## Install, change and remove a release on a throwaway control plane. KEEP=1 leaves it up.
	cargo build --locked
	scripts/demo '$(TARGET_DIR)/debug/helm-operator'

.PHONY: test
test: tools ## Run every test. ARGS goes to `cargo test`.
	scripts/tools helm4 lua
	PATH='$(CURDIR)/.tools/bin':"$$PATH" cargo test --locked --workspace --no-fail-fast $(ARGS)

.PHONY: bench
bench: tools ## Measure under load. PEER=path adds another binary; ARGS goes to bench/load.py.
	PATH='$(CURDIR)/.tools/bin':"$$PATH" bench/load.py '$(HELM_OPERATOR)' $(if $(PEER),--vs '$(PEER)') \
		$(or $(ARGS),--count 500 --idle 60)

.PHONY: lint
lint: ## Check the format of all code, lint it, and check the dependencies against deny.toml.
	scripts/lint

.PHONY: build
build: ## Build the release binary.
	cargo build --locked --release

.PHONY: dist
dist: ## Pack the release binary into an archive under dist/.
	scripts/dist '$(HELM_OPERATOR)'

.PHONY: tools
tools: ## Find or fetch a control plane, kubectl and Helm, and link them into .tools/bin.
	scripts/tools etcd kube-apiserver kube-controller-manager kubectl helm openssl

include src/scaffold/templates/operator.mk
