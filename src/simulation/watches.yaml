- group: example.com
  version: v1
  kind: App
  chart: src/simulation/chart
  maxHistory: 2
  timeout: 60s
