apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- demo_v1alpha1_nginx.yaml
# +kubebuilder:scaffold:manifestskustomizesamples
