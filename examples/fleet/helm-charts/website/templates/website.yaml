apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name | quote }}
data:
  index.html: {{ .Values.greeting | html | toJson }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
spec:
  selector: {app: {{ .Release.Name | quote }}}
  ports: [{port: 80}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
spec:
  replicas: {{ .Values.replicas | int }}
  selector:
    matchLabels: {app: {{ .Release.Name | quote }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name | quote }}}
      annotations: {checksum/page: {{ .Values.greeting | sha256sum | quote }}}
    spec:
      containers:
      - name: nginx
        image: {{ .Values.image | quote }}
        readinessProbe: {httpGet: {path: /, port: 80}}
        volumeMounts: [{name: page, mountPath: /usr/share/nginx/html}]
      volumes:
      - {name: page, configMap: {name: {{ .Release.Name | quote }}}}
