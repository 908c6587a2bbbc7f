apiVersion: 1
providers:
  - {name: gpusweep, type: file, options: {path: /dashboards}}
