{{- $existing := lookup "v1" "Secret" .Release.Namespace .Release.Name }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
  annotations:
    # The volume outlives the release, and its data can be read only with this password.
    helm.sh/resource-policy: keep
data:
  password: {{ dig "data" "password" (randAlphaNum 24 | b64enc) $existing }}
