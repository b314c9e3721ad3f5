apiVersion: 1
providers:
  - {name: hearth, type: file, options: {path: /etc/grafana/dashboards}}
