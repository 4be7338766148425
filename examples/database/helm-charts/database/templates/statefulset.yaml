apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
spec:
  serviceName: {{ .Release.Name }}
  selector:
    matchLabels:
      app.kubernetes.io/name: database
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: database
        app.kubernetes.io/instance: {{ .Release.Name | quote }}
    spec:
      automountServiceAccountToken: false
      containers:
      - name: postgres
        image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
        args: [-c, max_connections={{ int .Values.maxConnections }}]
        env:
        - name: PGDATA
          value: /data/postgres
        - name: POSTGRES_PASSWORD
          valueFrom:
            secretKeyRef: {name: {{ .Release.Name }}, key: password}
        readinessProbe:
          exec:
            command: [pg_isready, --host=127.0.0.1]
        resources: {{ toJson .Values.resources }}
        volumeMounts:
        - {name: data, mountPath: /data}
  volumeClaimTemplates:
  - metadata:
      name: data
    spec:
      accessModes: [ReadWriteOnce]
      resources:
        requests:
          storage: {{ .Values.storage | quote }}
