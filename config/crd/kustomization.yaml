apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- bases/demo.example.com_nginxes.yaml
# +kubebuilder:scaffold:crdkustomizeresource
