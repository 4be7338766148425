apiVersion: v2
name: website
version: 0.1.0
