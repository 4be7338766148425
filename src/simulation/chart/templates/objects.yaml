{{- /* ../../app.rs lists these objects, and has the values. */}}
{{- $name := .Release.Name }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-auth
data:
  password: {{ randAlphaNum 16 | b64enc | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-config
data:
  message: {{ .Values.message }}
  region: {{ lookup "v1" "ConfigMap" .Release.Namespace "site" | dig "data" "region" "nowhere" }}
  shard: {{ randInt 0 3 | quote }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}-data
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-reader
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-web
spec:
  ports:
    - port: {{ .Values.port }}
{{- if .Values.cache }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}-cache
{{- end }}
{{- with .Values.setupImage }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-setup
spec:
  template: {spec: {containers: [{name: main, image: {{ . }}}]}}
{{- end }}
{{- if .Capabilities.APIVersions.Has "metrics.example.com/v1/Monitor" }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}-metrics
---
apiVersion: metrics.example.com/{{ .Capabilities.APIVersions.Has "metrics.example.com/v1beta1/Monitor" | ternary "v1beta1" "v1" }}
kind: Monitor
metadata:
  name: {{ $name }}-monitor
{{- end }}
