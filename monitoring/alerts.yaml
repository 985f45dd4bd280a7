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

      # Each worker is a series of its own, so a restart is no rise. One jump is in only one of the three
      # stretches, and warm-up slows down. The second half finds a slow leak.
      - alert: NeutronWorkerLeaksMemory
        expr: |
          count by (job, instance, worker_program) (
            (neutron_perf_worker_memory_bytes - neutron_perf_worker_memory_bytes offset 30m > 2 ^ 24
              and neutron_perf_worker_memory_bytes offset 30m - neutron_perf_worker_memory_bytes offset 1h > 2 ^ 24
              and 2 ^ 24 < neutron_perf_worker_memory_bytes offset 1h - neutron_perf_worker_memory_bytes offset 90m
                < (neutron_perf_worker_memory_bytes - neutron_perf_worker_memory_bytes offset 30m) / 0.7)
            or (neutron_perf_worker_memory_bytes - neutron_perf_worker_memory_bytes offset 6h > 2 ^ 24
              and neutron_perf_worker_memory_bytes offset 6h - neutron_perf_worker_memory_bytes offset 12h > 2 ^ 24
              and 2 ^ 24 < neutron_perf_worker_memory_bytes offset 12h - neutron_perf_worker_memory_bytes offset 18h
                < (neutron_perf_worker_memory_bytes - neutron_perf_worker_memory_bytes offset 6h) / 0.7))
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Workers of {{ $labels.worker_program }} on {{ $labels.instance }} grow steadily: {{ $value }} of them."
          next: neutron-perf top --prometheus URL

      - alert: NeutronThreadIsBusy
        expr: |
          sum by (job, instance, operation) (
            rate(neutron_perf_events_total{event="very_busy_thread_us",operation=~"(background|thread) .*"}[5m])) / 1e6 > 0.2
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.operation }} uses {{ $value | humanizePercentage }} of a core on {{ $labels.instance }}."
          next: neutron-perf top --prometheus URL

      # Such as token_cache, keystone, ovsdb, pool or core.
      - alert: NeutronWaitsForOneThing
        expr: |
          sum by (job, wait) (rate(neutron_perf_wait_seconds_total{operation=~"[A-Z]+ /.*",wait!~"queue|gil|database"}[5m]))
            / on (job) group_left sum by (job) (rate(neutron_perf_time_seconds_total{operation=~"[A-Z]+ /.*"}[5m])) > 0.5
          and sum by (job, wait) (rate(neutron_perf_wait_seconds_total{operation=~"[A-Z]+ /.*",wait!~"queue|gil|database"}[5m]))
            / on (job) group_left sum by (job) (rate(neutron_perf_requests_total{operation=~"[A-Z]+ /.*"}[5m])) > 0.05
          and sum by (job, wait) (rate(neutron_perf_wait_seconds_total{operation=~"[A-Z]+ /.*",wait!~"queue|gil|database"}[5m])) > 0.1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "API requests spend {{ $value | humanizePercentage }} of their time in the wait {{ $labels.wait }}."
          next: neutron-perf top --prometheus URL

      # If one wait holds the workers, the queue is only its effect.
      - alert: NeutronWorkersAreBusy
        expr: |
          sum by (job) (rate(neutron_perf_wait_seconds_total{operation=~"[A-Z]+ /.*",wait="queue"}[5m]))
            / sum by (job) (rate(neutron_perf_requests_total{operation=~"[A-Z]+ /.*"}[5m])) > 0.25
          unless on (job) sum by (job, wait) (rate(neutron_perf_wait_seconds_total{operation=~"[A-Z]+ /.*",wait!~"queue|gil|database"}[5m]))
            / on (job) group_left sum by (job) (rate(neutron_perf_time_seconds_total{operation=~"[A-Z]+ /.*"}[5m])) > 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "API requests queue for {{ $value | humanizeDuration }} before a worker takes them."
          next: neutron-perf top --prometheus URL

      - alert: NeutronListenQueueIsFull
        expr: |
          neutron_perf_listen_queue_peak >= ignoring (fact) neutron_perf_worker_fact{fact="listen_limit"}
        labels:
          severity: critical
        annotations:
          summary: "The listen queue on {{ $labels.instance }} is full, so clients are turned away."
          next: neutron-perf top --prometheus URL

      - alert: NeutronDatabaseGotSlower
        expr: |
          (sum by (job) (rate(neutron_perf_wait_seconds_total{wait="database"}[10m]))
            / sum by (job) (rate(neutron_perf_statements_total[10m])))
          > 0.001 + 2 * (sum by (job) (rate(neutron_perf_wait_seconds_total{wait="database"}[10m] offset 1d))
            / sum by (job) (rate(neutron_perf_statements_total[10m] offset 1d)))
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "A statement waits {{ $value | humanizeDuration }} for the database, over twice as long as a day ago."
          next: neutron-perf top --prometheus URL --against 1d

      # With token_cache_failures, memcached is down and tokens are no longer cached.
      - alert: NeutronServiceFails
        expr: |
          sum by (job, event) (increase(neutron_perf_events_total{event=~".+_failures",event!="rpc_failures"}[5m])) >= 10
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Calls to another service fail: {{ $labels.event }}."
          next: neutron-perf top --prometheus URL

      - alert: NeutronDropsOvnEvents
        expr: |
          sum by (job) (increase(neutron_perf_events_total{event="hash_ring_unowned"}[5m])) > 0
        labels:
          severity: critical
        annotations:
          summary: "OVN's hash ring is empty, so nobody handles its events."
          next: neutron-perf top --prometheus URL

      - alert: NeutronRequestHangs
        expr: |
          max by (job, instance, operation) (neutron_perf_unfinished_request_seconds{request_state="running",operation!~"(task|thread|ovsdb|start-up) .*"}) > 60
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.operation }} has run for {{ $value | humanizeDuration }} on {{ $labels.instance }}."
          next: neutron-perf top --prometheus URL

      - alert: NeutronFunctionGotDearer
        expr: |
          (sum by (job, code) (rate(neutron_perf_code_cpu_seconds_total[1h]))
            / on (job) group_left sum by (job) (rate(neutron_perf_cpu_seconds_total{operation!~"background .*"}[1h])))
          > 0.1 + ((sum by (job, code) (rate(neutron_perf_code_cpu_seconds_total[1h] offset 1d))
            / on (job) group_left sum by (job) (rate(neutron_perf_cpu_seconds_total{operation!~"background .*"}[1h] offset 1d)))
            or 0 * sum by (job, code) (rate(neutron_perf_code_cpu_seconds_total[1h])))
          and on (job) sum by (job) (rate(neutron_perf_code_cpu_seconds_total[1h] offset 1d)) > 0.01
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.code }} now uses {{ $value | humanizePercentage }} of Neutron's CPU time."
          next: neutron-perf top --prometheus URL --by code --against 1d

      - alert: NeutronHostIsSlower
        expr: |
          (sum by (job, instance) (rate(neutron_perf_time_seconds_total{operation=~"[A-Z]+ /.*"}[10m]))
            / sum by (job, instance) (rate(neutron_perf_requests_total{operation=~"[A-Z]+ /.*"}[10m]) > 0))
          > on (job) group_left 0.05 + 3 * min by (job) (sum by (job, instance) (rate(neutron_perf_time_seconds_total{operation=~"[A-Z]+ /.*"}[10m]))
            / sum by (job, instance) (rate(neutron_perf_requests_total{operation=~"[A-Z]+ /.*"}[10m]) > 0))
          and sum by (job, instance) (increase(neutron_perf_requests_total{operation=~"[A-Z]+ /.*"}[10m])) >= 100
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "A request takes {{ $value | humanizeDuration }} on {{ $labels.instance }}, over three times as long as on another host."
          next: neutron-perf top --prometheus URL

      - alert: NeutronSettingSlowsIt
        expr: |
          neutron_perf_worker_fact{fact="debug",worker_kind="api"} == 1 or neutron_perf_worker_fact{fact="token_cache"} == 0
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.fact }} is {{ $value }} on {{ $labels.instance }}, which slows every request."
          next: Set debug = false, and [keystone_authtoken] memcached_servers.

      # A living worker reports at least once a minute.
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
