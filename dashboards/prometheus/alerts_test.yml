# promtool test rules dashboards/prometheus/alerts_test.yml
rule_files:
  - alerts.yml
evaluation_interval: 1m

tests:
  - name: wrong data in the first sample fires, outlives a restart, and ends after six hours
    interval: 1m
    input_series:
      - series: clperf_last_failure_timestamp_seconds{instance="a", device="gpu", kind="wrong"}
        values: _x10 590 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: ClperfWrongData}
      - eval_time: 10m
        alertname: ClperfWrongData
        exp_alerts: &wrong
          - exp_labels: {severity: critical, instance: a, device: gpu, kind: wrong}
            exp_annotations:
              summary: gpu on a returned wrong data
              description: Or it leaked memory, misreported an event or mishandled an invalid call. The result file is in the exporter's --keep directory.
      - {eval_time: 6h, alertname: ClperfWrongData, exp_alerts: *wrong}
      - {eval_time: 6h11m, alertname: ClperfWrongData}
      - {eval_time: 10m, alertname: ClperfDriverFailure}

  - name: a crash is not wrong data
    interval: 1m
    input_series:
      - series: clperf_last_failure_timestamp_seconds{instance="a", device="gpu", kind="crash"}
        values: 1x400
    alert_rule_test:
      - {eval_time: 5m, alertname: ClperfWrongData}
      - eval_time: 5m
        alertname: ClperfDriverFailure
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: gpu, kind: crash}
            exp_annotations: {summary: "gpu on a had a failure: crash"}
      - {eval_time: 6h5m, alertname: ClperfDriverFailure}

  - name: only a lasting drop in a large transfer of an unchanged workload fires, unless it is waived
    interval: 1m
    input_series:
      - series: clperf_bandwidth_bytes_per_second{instance="slow", device="gpu", case="buffer.copy", bytes="1048576"}
        values: 100x180 70x90
      - series: clperf_waived_slowdown{instance="slow", device="gpu", case="buffer.fill"}
        values: 1x270
      - series: clperf_bandwidth_bytes_per_second{instance="waived", device="gpu", case="buffer.copy", bytes="1048576"}
        values: 100x180 70x90
      - series: clperf_waived_slowdown{instance="waived", device="gpu", case="buffer.copy"}
        values: _x181 1x90
      - series: clperf_bandwidth_bytes_per_second{instance="blip", device="gpu", case="buffer.copy", bytes="1048576"}
        values: 100x180 70x30 100x60
      - series: clperf_bandwidth_bytes_per_second{instance="mild", device="gpu", case="buffer.copy", bytes="1048576"}
        values: 100x180 85x90
      - series: clperf_bandwidth_bytes_per_second{instance="small", device="gpu", case="buffer.copy", bytes="4096"}
        values: 100x180 70x90
      - series: clperf_bandwidth_bytes_per_second{instance="host", device="gpu", case="host.copy", bytes="1048576"}
        values: 100x180 70x90
      - series: clperf_bandwidth_bytes_per_second{instance="edited", device="gpu", case="buffer.copy", bytes="1048576", workload="1"}
        values: 100x180 stale
      - series: clperf_bandwidth_bytes_per_second{instance="edited", device="gpu", case="buffer.copy", bytes="1048576", workload="2"}
        values: _x181 70x90
    alert_rule_test:
      - {eval_time: 3h30m, alertname: ClperfBandwidthDrop}
      - eval_time: 4h
        alertname: ClperfBandwidthDrop
        exp_alerts:
          - exp_labels: {severity: warning, instance: slow, device: gpu}
            exp_annotations: {summary: gpu on slow is 20% below its usual bandwidth in 1 cases}

  - name: only a lasting regression against the baseline fires
    interval: 1m
    input_series:
      - series: clperf_last_failures{instance="a", device="gpu", kind="regression"}
        values: 2x60
      - series: clperf_last_failures{instance="blip", device="gpu", kind="regression"}
        values: 2x30 0x30
    alert_rule_test:
      - eval_time: 50m
        alertname: ClperfBelowBaseline
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: gpu, kind: regression}
            exp_annotations: {summary: "gpu on a misses its baseline or policy: regression"}

  - name: a lost device and an exporter that never had one are stale
    interval: 1m
    input_series:
      - {series: 'clperf_last_run_timestamp_seconds{instance="a", device="lost"}', values: 60x60}
      - {series: 'clperf_last_run_timestamp_seconds{instance="a", device="fine"}', values: 0+60x60}
      - {series: 'clperf_start_timestamp_seconds{instance="a"}', values: 0x60}
      - {series: 'clperf_max_age_seconds{instance="a"}', values: 900x60}
      - {series: 'clperf_start_timestamp_seconds{instance="empty"}', values: 0x60}
      - {series: 'clperf_max_age_seconds{instance="empty"}', values: 900x60}
    alert_rule_test:
      - {eval_time: 15m, alertname: ClperfStaleResults}
      - eval_time: 30m
        alertname: ClperfStaleResults
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: lost}
            exp_annotations: {summary: a has no recent results for lost}
          - exp_labels: {severity: warning, instance: empty}
            exp_annotations: {summary: empty has no recent results for any device}

  - name: a textfile is stale after two days
    interval: 4m
    input_series:
      - {series: 'clperf_last_run_timestamp_seconds{instance="cron", device="gpu"}', values: 0x750}
    alert_rule_test:
      - {eval_time: 47h, alertname: ClperfStaleResults}
      - eval_time: 49h
        alertname: ClperfStaleResults
        exp_alerts:
          - exp_labels: {severity: warning, instance: cron, device: gpu}
            exp_annotations: {summary: cron has no recent results for gpu}

  - name: an exporter that stays down fires, and a restart does not
    interval: 1m
    input_series:
      - {series: 'up{job="clperf", instance="a"}', values: 1 0x10}
      - {series: 'up{job="clperf", instance="restarted"}', values: 1x6 0 0 1 1}
      - {series: 'up{job="node", instance="other"}', values: 0x10}
    alert_rule_test:
      - eval_time: 8m
        alertname: ClperfExporterDown
        exp_alerts:
          - exp_labels: {severity: warning, job: clperf, instance: a}
            exp_annotations: {summary: The clperf exporter on a does not answer}
