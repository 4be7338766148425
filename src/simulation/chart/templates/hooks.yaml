{{- $name := .Release.Name }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-token
  annotations:
    helm.sh/hook: pre-install
data:
  token: {{ randAlphaNum 16 | b64enc | quote }}
{{- with .Values.migration }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ eq . "shared" | ternary "shared" $name }}-migrate
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
spec:
  template: {spec: {containers: [{name: main, image: migrate}]}}
{{- end }}
{{- if .Values.check }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-check
  annotations:
    helm.sh/hook: post-install,post-upgrade,pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  ttlSecondsAfterFinished: 5
  template: {spec: {containers: [{name: main, image: check}]}}
{{- end }}
