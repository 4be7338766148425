apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-test
  annotations:
    helm.sh/hook: test
    # A test that has failed stays, so that its log can be read.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  containers:
  - name: query
    image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
    command: [psql, --host={{ .Release.Name }}, --username=postgres, --command=select 1]
    env:
    - name: PGPASSWORD
      valueFrom:
        secretKeyRef: {name: {{ .Release.Name }}, key: password}
