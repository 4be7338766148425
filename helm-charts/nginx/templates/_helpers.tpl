{{- define "nginx.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* The name of every object. A Service's name holds no dot and at most 63 characters. */}}
{{- define "nginx.fullname" -}}
{{- $app := include "nginx.name" . -}}
{{- $name := contains $app .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $app) -}}
{{ .Values.fullnameOverride | default $name | replace "." "-" | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "nginx.serviceAccountName" -}}
{{- $fallback := .Values.serviceAccount.create | ternary (include "nginx.fullname" .) "default" -}}
{{ .Values.serviceAccount.name | default $fallback }}
{{- end }}

{{/* A Deployment's selector cannot change, so these hold no version. */}}
{{- define "nginx.selectorLabels" -}}
app.kubernetes.io/name: {{ include "nginx.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "nginx.labels" -}}
{{ include "nginx.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimAll "-._" }}
{{- end }}
