- group: platform.example.com
  version: v1
  kind: Database
  chart: charts/database
  allow: [values-from]
  wait: true
- group: platform.example.com
  version: v1
  kind: Backend
  chart: charts/service
  values: {tier: backend}
- group: platform.example.com
  version: v1
  kind: Frontend
  chart: charts/service
  values: {tier: frontend}
