apiVersion: 1
providers:
  - name: grb-trigger
    type: file
    options:
      path: /etc/grafana/dashboards
