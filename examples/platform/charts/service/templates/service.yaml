apiVersion: v1
kind: Service
metadata: {name: "{{ .Release.Name }}"}
spec:
  selector: {app: "{{ .Release.Name }}"}
  ports: [{port: 80}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: "{{ .Release.Name }}"}
spec:
  selector:
    matchLabels: {app: "{{ .Release.Name }}"}
  template:
    metadata:
      labels: {app: "{{ .Release.Name }}", tier: {{ .Values.tier | quote }}}
    spec:
      containers:
        - name: main
          image: {{ .Values.image }}
          readinessProbe: {tcpSocket: {port: 80}}
          env:
            - {name: UPSTREAM, value: {{ .Values.upstream | quote }}}
