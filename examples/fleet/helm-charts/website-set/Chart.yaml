apiVersion: v2
name: website-set
version: 0.1.0
