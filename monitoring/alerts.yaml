# Alert rules for the counters that `neutron-perf metrics` serves. docs/how-to/prometheus.md explains them.
groups:
  - name: neutron-perf
    rules:
      - alert: NeutronOperationFails
        expr: |
          sum by (job, operation) (rate(neutron_perf_errors_total[10m]))
            / sum by (job, operation) (rate(neutron_perf_requests_total[10m])) > 0.05
          and sum by (job, operation) (increase(neutron_perf_errors_total[10m])) >= 5
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.operation }} fail."
          next: neutron-perf top --prometheus URL --since 20m --sort errors

      - alert: NeutronApiIsSlow
        expr: |
          histogram_quantile(0.95, sum by (job, operation, le) (
            rate(neutron_perf_request_duration_seconds_bucket{operation=~"[A-Z]+ /.*"}[10m]))) > 5
          and sum by (job, operation) (increase(neutron_perf_requests_total[10m])) >= 20
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "One in twenty of {{ $labels.operation }} takes over {{ $value | humanizeDuration }}."
          next: neutron-perf top --prometheus URL --since 30m --against 1d

      # Agents give up on a call after rpc_response_timeout, by default 60 s, and ask again.
      - alert: NeutronRpcNearsItsTimeout
        expr: |
          sum by (job, operation) (increase(neutron_perf_request_duration_seconds_count{operation=~"rpc .*"}[15m]))
            - sum by (job, operation) (increase(neutron_perf_request_duration_seconds_bucket{le=~"30(.0)?"}[15m])) > 2
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.operation }} took over 30 s several times in 15 minutes."
          next: neutron-perf top --prometheus URL --since 15m --operation 'rpc *' --by client

      - alert: NeutronOperationGotDearer
        expr: |
          (sum by (job, operation) (rate(neutron_perf_time_seconds_total[1h]))
            / sum by (job, operation) (rate(neutron_perf_requests_total[1h])))
          / (sum by (job, operation) (rate(neutron_perf_time_seconds_total[1h] offset 1d))
            / sum by (job, operation) (rate(neutron_perf_requests_total[1h] offset 1d))) > 2
          and sum by (job, operation) (rate(neutron_perf_time_seconds_total[1h])) > 0.1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.operation }} takes {{ $value | printf "%.1f" }} times as long as a day ago.'
          next: neutron-perf top --prometheus URL --against 1d

      # Agents and tasks have no project, and "other" is many projects.
      - alert: NeutronProjectTakesMostOfTheTime
        expr: |
          sum by (job, project) (rate(neutron_perf_project_time_seconds_total{project!~"|other"}[15m]))
            / on (job) group_left sum by (job) (rate(neutron_perf_project_time_seconds_total[15m])) > 0.5
          and sum by (job, project) (rate(neutron_perf_project_time_seconds_total[15m])) > 2
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Project {{ $labels.project }} takes {{ $value | humanizePercentage }} of Neutron's time."
          next: neutron-perf top --prometheus URL --since 30m --project PROJECT

      - alert: NeutronOperationGrowsWorkers
        expr: sum by (job, instance, operation) (increase(neutron_perf_memory_growth_bytes_total[30m])) > 2 ^ 30
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.operation }} grew workers on {{ $labels.instance }} by {{ $value | humanize1024 }}B in 30 minutes."
          next: neutron-perf top --prometheus URL --since 30m --sort memory

      # Periodic tasks are counted too, so a living server is never quiet for this long.
      - alert: NeutronCountersAreStale
        expr: time() - neutron_perf_last_count_timestamp_seconds > 900
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Neutron on {{ $labels.instance }} has stored no counts for 15 minutes, or its clock is behind."
          next: neutron-perf doctor

      # Counts are filed under the host's time, and the alert above cannot fire while it is ahead.
      - alert: NeutronClockIsAhead
        expr: neutron_perf_last_count_timestamp_seconds - time() > 120
        labels:
          severity: warning
        annotations:
          summary: "The clock of {{ $labels.instance }} is {{ $value | humanizeDuration }} ahead of Prometheus's."
          next: Set the clock. Counts that were made meanwhile stay under the wrong time.

      # Other probes add only to traces.
      - alert: NeutronProbeIsOff
        expr: increase(neutron_perf_probe_off_reports_total{probe=~"batches|http|orm|ovsdb|rpc|sql|tasks|threads"}[10m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.probe }} probe is often off on {{ $labels.instance }}, so counts are missing."
          next: Look for "neutron-perf" in Neutron's log, and at disabled_probes.

      - alert: NeutronCountersAreDamaged
        expr: neutron_perf_folder_problems > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Some counters on {{ $labels.instance }} cannot be read."
          next: Read the log of neutron-perf metrics, which names the files.

      # This finds the targets by what they served, so it works under any job name.
      - alert: NeutronCountersAreNotScraped
        expr: up == 0 and on (job, instance) count_over_time(neutron_perf_folder_problems[1d])
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "neutron-perf metrics on {{ $labels.instance }} does not answer."
          next: Start it again. It loses no counts while it is down.
