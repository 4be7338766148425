apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    app.kubernetes.io/name: database
    app.kubernetes.io/instance: {{ .Release.Name | quote }}
  ports:
  - name: postgres
    port: 5432
