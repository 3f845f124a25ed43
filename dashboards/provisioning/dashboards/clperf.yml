apiVersion: 1

providers:
  - name: clperf
    folder: clperf
    type: file
    options:
      path: /var/lib/grafana/dashboards/clperf
