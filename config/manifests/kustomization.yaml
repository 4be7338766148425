# What `make bundle` turns into an OLM bundle.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- bases/nginx-operator.clusterserviceversion.yaml
- ../default
- ../samples
- ../scorecard
