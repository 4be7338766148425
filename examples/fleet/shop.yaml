apiVersion: fleet.example.com/v1alpha1
kind: WebsiteSet
metadata:
  name: shop
  namespace: fleet
spec:
  values:
    greeting: Hello
    replicas: 1
  clusters:
  - name: hub
  - name: paris
    wave: 1
    values:
      greeting: Bonjour
