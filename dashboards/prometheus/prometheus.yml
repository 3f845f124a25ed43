global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - alerts.yml

scrape_configs:
  # The alerts and the fleet dashboard find the exporters by this job name.
  - job_name: clperf
    static_configs:
      - targets:
          - 127.0.0.1:24270
