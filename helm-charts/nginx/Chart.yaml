apiVersion: v2
name: nginx
description: An Nginx web server
type: application
version: 0.1.0
appVersion: "1.28.0"
