apiVersion: platform.example.com/v1
kind: Database
metadata:
  name: main
  annotations:
    helm-operator.rs/values-from: secret/main-credentials
---
apiVersion: platform.example.com/v1
kind: Backend
metadata:
  name: api
  annotations:
    helm-operator.rs/depends-on: Database/main
spec:
  upstream: main:5432
---
apiVersion: platform.example.com/v1
kind: Frontend
metadata:
  name: web
  annotations:
    helm-operator.rs/depends-on: Backend/api
spec:
  upstream: api:80
