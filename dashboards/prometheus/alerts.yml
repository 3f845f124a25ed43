groups:
  - name: clperf
    rules:
      # These two use the time of the last failure that was neither waived nor accepted. increase()
      # misses one in an exporter's first cycle, and one between two scrapes before a restart.
      - alert: ClperfWrongData
        expr: time() - max_over_time(clperf_last_failure_timestamp_seconds{kind="wrong"}[6h]) < 6 * 3600
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} returned wrong data"
          description: Or it leaked memory, misreported an event or mishandled an invalid call. The result file is in the exporter's --keep directory.

      - alert: ClperfDriverFailure
        expr: time() - max_over_time(clperf_last_failure_timestamp_seconds{kind=~"crash|timeout|error|note"}[6h]) < 6 * 3600
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} had a failure: {{ $labels.kind }}"

      # Seven digits is 1 MB. Smaller transfers measure latency, and host.* measures no device.
      - alert: ClperfBandwidthDrop
        expr: |
          count by (job, instance, device) (
            clperf_bandwidth_bytes_per_second{bytes=~"[0-9]{7,}", case!~"host[.].*"}
            < 0.8 * quantile_over_time(0.5, clperf_bandwidth_bytes_per_second[1d] offset 1h)
            unless on (job, instance, device, case) clperf_waived_slowdown
          )
        for: 45m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} is 20% below its usual bandwidth in {{ $value }} cases"

      - alert: ClperfBelowBaseline
        expr: clperf_last_failures{kind=~"regression|below_floor|lost_coverage|lost_zero_copy"} > 0
        for: 45m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} misses its baseline or policy: {{ $labels.kind }}"

      # In turn: an exporter's device, an exporter that never had results, and a textfile.
      - alert: ClperfStaleResults
        expr: |
          time() - clperf_last_run_timestamp_seconds > on (job, instance) group_left clperf_max_age_seconds
          or (
            time() - clperf_start_timestamp_seconds > clperf_max_age_seconds
            unless on (job, instance) clperf_last_run_timestamp_seconds
          ) or (
            time() - clperf_last_run_timestamp_seconds > 2 * 86400
            unless on (job, instance) clperf_max_age_seconds
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} has no recent results for {{ or $labels.device "any device" }}'

      - alert: ClperfExporterDown
        expr: up{job="clperf"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The clperf exporter on {{ $labels.instance }} does not answer"
