apiVersion: v2
name: database
description: One PostgreSQL server.
version: 0.1.0
