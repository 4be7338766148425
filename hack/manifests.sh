#!/bin/sh
# Prints a kustomization with IMAGE as the manager's image, and changes no tracked file.
#
#   hack/manifests.sh IMAGE config/default
set -eu

case $1 in
  '' | *[!A-Za-z0-9._:/@-]*) echo "IMG=$1 is not an image name, such as registry.example.com/operator:v1" >&2 && exit 1 ;;
esac

# Kustomize takes only relative paths, so the overlay has to lie inside the project.
mkdir -p bin
overlay=$(mktemp -d bin/overlay.XXXXXX)
trap 'rm -rf "$overlay"' EXIT
cat >"$overlay/kustomization.yaml" <<YAML
resources: [../../$2]
patches:
- target: {kind: Deployment, labelSelector: control-plane=controller-manager}
  patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: any}
    spec: {template: {spec: {containers: [{name: manager, image: "$1"}]}}}
YAML
${KUBECTL:-kubectl} kustomize "$overlay"
