image: nginx:1.27
tier: ""
upstream: ""
