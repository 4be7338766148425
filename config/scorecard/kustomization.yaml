# The tests that `operator-sdk scorecard` runs on the bundle.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- bases/config.yaml
patches:
- {path: patches/basic.config.yaml, target: {kind: Configuration}}
- {path: patches/olm.config.yaml, target: {kind: Configuration}}
# +kubebuilder:scaffold:patches
