apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- service_account.yaml
- role.yaml
- role_binding.yaml
- leader_election_role.yaml
- leader_election_role_binding.yaml
# The manager asks the API server who is scraping its metrics. Bind metrics-reader to those who may.
- metrics_auth_role.yaml
- metrics_auth_role_binding.yaml
- metrics_reader_role.yaml
# Roles to bind to the people who use each kind. The manager needs none of them.
- nginx_admin_role.yaml
- nginx_editor_role.yaml
- nginx_viewer_role.yaml
