{{- range .Values.clusters }}
---
apiVersion: fleet.example.com/v1alpha1
kind: Website
metadata:
  name: {{ printf "%s-%s" $.Release.Name .name | quote }}
  annotations:
    helm-operator.rs/cluster: {{ .name | quote }}
    argocd.argoproj.io/sync-wave: {{ .wave | int | quote }}
    # The Website then stays until its objects in that cluster are gone.
    helm.sdk.operatorframework.io/uninstall-wait: "true"
{{- /* mergeOverwrite changes its first argument, so each cluster needs a copy. */}}
spec: {{ mergeOverwrite (deepCopy $.Values.values) (.values | default dict) | toJson }}
{{- end }}
