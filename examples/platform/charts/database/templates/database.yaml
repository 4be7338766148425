apiVersion: v1
kind: Secret
metadata: {name: "{{ .Release.Name }}"}
stringData:
  password: {{ required "password is needed; supply it with values-from" .Values.password | quote }}
---
apiVersion: v1
kind: Service
metadata: {name: "{{ .Release.Name }}"}
spec:
  selector: {app: "{{ .Release.Name }}"}
  ports: [{port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: "{{ .Release.Name }}"}
spec:
  serviceName: "{{ .Release.Name }}"
  selector:
    matchLabels: {app: "{{ .Release.Name }}"}
  template:
    metadata:
      labels: {app: "{{ .Release.Name }}"}
    spec:
      containers:
        - name: postgres
          image: {{ .Values.image }}
          readinessProbe: {tcpSocket: {port: 5432}}
          env:
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: "{{ .Release.Name }}", key: password}
