# How OLM presents the operator. `make bundle` fills in the version, the Deployment, the roles, the kinds and samples.
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: nginx-operator.v0.0.0
  annotations:
    capabilities: Seamless Upgrades
spec:
  displayName: nginx-operator
  description: Installs and upgrades Helm releases from custom resources.
  maturity: alpha
  provider:
    name: example.com
  installModes:
  - {type: OwnNamespace, supported: true}
  - {type: SingleNamespace, supported: true}
  - {type: MultiNamespace, supported: true}
  - {type: AllNamespaces, supported: true}
