#!/bin/sh
# Deletes what a kustomization holds, once no custom resource of the project's kinds is left.
# Without the operator nothing takes their finalizers off, and the deletion of their CRDs would never end.
#
#   [FORCE=1] [TIMEOUT=2m] hack/remove.sh config/default
set -eu

kubectl=${KUBECTL:-kubectl}
timeout=${TIMEOUT:-2m}

kinds=
if [ -d config/crd ]; then
  kinds=$($kubectl get -k config/crd --ignore-not-found -o name)
  kinds=$(echo "$kinds" | sed 's|.*/||' | paste -s -d , -)
fi

live() {
  [ -z "$kinds" ] || $kubectl get "$kinds" --all-namespaces --no-headers --ignore-not-found \
    -o custom-columns=KIND:.kind,NAMESPACE:.metadata.namespace,NAME:.metadata.name
}

left=$(live)
if [ -n "$left" ] && [ "${FORCE:-}" != 1 ]; then
  cat >&2 <<TEXT
Nothing was removed, because these custom resources still exist:
$left
Delete them while the operator runs, or add FORCE=1 to have them deleted. Either way their releases are uninstalled.
TEXT
  exit 1
fi

if [ -n "$left" ] && ! $kubectl delete "$kinds" --all --all-namespaces --timeout="$timeout"; then
  cat >&2 <<TEXT
The operator and the CRDs were left in place, because these were not uninstalled within $timeout:
$(live)
Is the operator running? \`kubectl describe\` shows what each one waits for. TIMEOUT=10m waits longer.
TEXT
  exit 1
fi

$kubectl delete -k "$1" --ignore-not-found --timeout="$timeout"
