# For `promtool test rules`. Each alert has a series that trips it, and others that just do not.
rule_files: [../../monitoring/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: errors count by their share, and a few do not
    interval: 1m
    input_series:
      - {series: 'neutron_perf_requests_total{operation="failing",instance="a"}', values: 0+50x30}
      - {series: 'neutron_perf_requests_total{operation="failing",instance="b"}', values: 0+50x30}
      - {series: 'neutron_perf_errors_total{operation="failing",instance="a"}', values: 0+10x30}
      - {series: 'neutron_perf_requests_total{operation="busy"}', values: 0+100x30}
      - {series: 'neutron_perf_errors_total{operation="busy"}', values: 0+4x30}
      - {series: 'neutron_perf_requests_total{operation="rare"}', values: 0+0.4x30}
      - {series: 'neutron_perf_errors_total{operation="rare"}', values: 0+0.4x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: NeutronOperationFails}
      - eval_time: 25m
        alertname: NeutronOperationFails
        exp_alerts:
          - exp_labels: {severity: critical, operation: failing}
            exp_annotations:
              summary: 10% of failing fail.
              next: neutron-perf top --prometheus URL --since 20m --sort errors

  - name: only a busy API operation is slow
    interval: 1m
    input_series:
      - {series: 'neutron_perf_requests_total{operation="GET /slow"}', values: 0+10x40}
      - {series: 'neutron_perf_request_duration_seconds_bucket{operation="GET /slow",le="5.0"}', values: 0+5x40}
      - {series: 'neutron_perf_request_duration_seconds_bucket{operation="GET /slow",le="10.0"}', values: 0+10x40}
      - {series: 'neutron_perf_request_duration_seconds_bucket{operation="GET /slow",le="+Inf"}', values: 0+10x40}
      - {series: 'neutron_perf_requests_total{operation="GET /quick"}', values: 0+100x40}
      - {series: 'neutron_perf_request_duration_seconds_bucket{operation="GET /quick",le="5.0"}', values: 0+96x40}
      - {series: 'neutron_perf_request_duration_seconds_bucket{operation="GET /quick",le="+Inf"}', values: 0+100x40}
      - {series: 'neutron_perf_requests_total{operation="GET /rare"}', values: 0+1x40}
      - {series: 'neutron_perf_request_duration_seconds_bucket{operation="GET /rare",le="10.0"}', values: 0+1x40}
      - {series: 'neutron_perf_request_duration_seconds_bucket{operation="GET /rare",le="+Inf"}', values: 0+1x40}
      - {series: 'neutron_perf_requests_total{operation="task sync"}', values: 0+10x40}
      - {series: 'neutron_perf_request_duration_seconds_bucket{operation="task sync",le="10.0"}', values: 0+10x40}
      - {series: 'neutron_perf_request_duration_seconds_bucket{operation="task sync",le="+Inf"}', values: 0+10x40}
    alert_rule_test:
      - eval_time: 35m
        alertname: NeutronApiIsSlow
        exp_alerts:
          - exp_labels: {severity: warning, operation: GET /slow}
            exp_annotations:
              summary: One in twenty of GET /slow takes over 9.5s.
              next: neutron-perf top --prometheus URL --since 30m --against 1d

  - name: one long RPC is not several
    interval: 1m
    input_series:
      - {series: 'neutron_perf_request_duration_seconds_count{operation="rpc sync_routers"}', values: 0+10x20}
      - {series: 'neutron_perf_request_duration_seconds_bucket{operation="rpc sync_routers",le="30.0"}', values: 0+9x20}
      - {series: 'neutron_perf_request_duration_seconds_count{operation="rpc once"}', values: 0+10x10 111+10x10}
      - {series: 'neutron_perf_request_duration_seconds_bucket{operation="rpc once",le="30.0"}', values: 0+10x21}
      - {series: 'neutron_perf_request_duration_seconds_count{operation="task sync"}', values: 0+10x20}
      - {series: 'neutron_perf_request_duration_seconds_bucket{operation="task sync",le="30.0"}', values: 0+0x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: NeutronRpcNearsItsTimeout
        exp_alerts:
          - exp_labels: {severity: warning, operation: rpc sync_routers}
            exp_annotations:
              summary: rpc sync_routers took over 30 s several times in 15 minutes.
              next: neutron-perf top --prometheus URL --since 15m --operation 'rpc *' --by client

  - name: dearer calls count, and more calls or cheap ones do not
    interval: 10m
    input_series:
      - {series: 'neutron_perf_requests_total{operation="dearer"}', values: 0+600x170}
      - {series: 'neutron_perf_time_seconds_total{operation="dearer"}', values: 0+60x149 9000+180x20}
      - {series: 'neutron_perf_requests_total{operation="busier"}', values: 0+600x149 90000+1800x20}
      - {series: 'neutron_perf_time_seconds_total{operation="busier"}', values: 0+60x149 9000+180x20}
      - {series: 'neutron_perf_requests_total{operation="cheap"}', values: 0+600x170}
      - {series: 'neutron_perf_time_seconds_total{operation="cheap"}', values: 0+6x149 900+18x20}
    alert_rule_test:
      - eval_time: 28h
        alertname: NeutronOperationGotDearer
        exp_alerts:
          - exp_labels: {severity: warning, operation: dearer}
            exp_annotations:
              summary: dearer takes 3.0 times as long as a day ago.
              next: neutron-perf top --prometheus URL --against 1d

  - name: a project must be named, and its cloud busy
    interval: 1m
    input_series:
      - {series: 'neutron_perf_project_time_seconds_total{job="busy",project="greedy"}', values: 0+180x40}
      - {series: 'neutron_perf_project_time_seconds_total{job="busy",project="modest"}', values: 0+60x40}
      - {series: 'neutron_perf_project_time_seconds_total{job="quiet",project="alone"}', values: 0+60x40}
      - {series: 'neutron_perf_project_time_seconds_total{job="agents"}', values: 0+600x40}
      - {series: 'neutron_perf_project_time_seconds_total{job="crowd",project="other"}', values: 0+600x40}
    alert_rule_test:
      - eval_time: 40m
        alertname: NeutronProjectTakesMostOfTheTime
        exp_alerts:
          - exp_labels: {severity: warning, job: busy, project: greedy}
            exp_annotations:
              summary: Project greedy takes 75% of Neutron's time.
              next: neutron-perf top --prometheus URL --since 30m --project PROJECT

  - name: memory is judged host by host
    interval: 1m
    input_series:
      - {series: 'neutron_perf_memory_growth_bytes_total{instance="a",operation="list"}', values: 0+67108864x40}
      - {series: 'neutron_perf_memory_growth_bytes_total{instance="b",operation="list"}', values: 0+30000000x40}
    alert_rule_test:
      - eval_time: 40m
        alertname: NeutronOperationGrowsWorkers
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, operation: list}
            exp_annotations:
              summary: list grew workers on a by 1.875GiB in 30 minutes.
              next: neutron-perf top --prometheus URL --since 30m --sort memory

  - name: a leak is steady, unlike a jump, warm-up or a restart
    interval: 5m
    input_series:
      - {series: 'neutron_perf_worker_memory_bytes{instance="quick",worker_id="1@0",worker_program="api"}', values: 2e8+4e6x240}
      - {series: 'neutron_perf_worker_memory_bytes{instance="quick",worker_id="2@0",worker_program="api"}', values: 2e8+4e6x240}
      - {series: 'neutron_perf_worker_memory_bytes{instance="slow",worker_id="1@0",worker_program="api"}', values: 2e8+3e5x240}
      - {series: 'neutron_perf_worker_memory_bytes{instance="jump",worker_id="1@0",worker_program="api"}', values: 2e8+0x230 9e8+0x9}
      - {series: 'neutron_perf_worker_memory_bytes{instance="warm-up",worker_id="1@0",worker_program="api"}', values: _x216 2e8+2e7x6 3.3e8+1e7x5 3.85e8+5e6x5 4.14e8+4e6x5}
      - {series: 'neutron_perf_worker_memory_bytes{instance="restarts",worker_id="1@0",worker_program="api"}', values: 2e8+0x224}
      - {series: 'neutron_perf_worker_memory_bytes{instance="restarts",worker_id="2@9",worker_program="api"}', values: _x225 3e8+0x5}
      - {series: 'neutron_perf_worker_memory_bytes{instance="restarts",worker_id="3@9",worker_program="api"}', values: _x231 4e8+0x5}
      - {series: 'neutron_perf_worker_memory_bytes{instance="restarts",worker_id="4@9",worker_program="api"}', values: _x237 5e8+0x5}
    alert_rule_test:
      - eval_time: 20h
        alertname: NeutronWorkerLeaksMemory
        exp_alerts:
          - exp_labels: {severity: warning, instance: quick, worker_program: api}
            exp_annotations:
              summary: "Workers of api on quick grow steadily: 2 of them."
              next: neutron-perf top --prometheus URL
          - exp_labels: {severity: warning, instance: slow, worker_program: api}
            exp_annotations:
              summary: "Workers of api on slow grow steadily: 1 of them."
              next: neutron-perf top --prometheus URL

  - name: a thread is busy, but a task may be
    interval: 1m
    input_series:
      - {series: 'neutron_perf_events_total{event="very_busy_thread_us",operation="background IDL",instance="a"}', values: 0+3e7x30}
      - {series: 'neutron_perf_events_total{event="very_busy_thread_us",operation="background IDL",instance="b"}', values: 0+6e6x30}
      - {series: 'neutron_perf_events_total{event="very_busy_thread_us",operation="task sync",instance="a"}', values: 0+6e7x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: NeutronThreadIsBusy
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, operation: background IDL}
            exp_annotations:
              summary: background IDL uses 50% of a core on a.
              next: neutron-perf top --prometheus URL

  - name: a wait must be both long and most of the time
    interval: 1m
    input_series:
      - {series: 'neutron_perf_requests_total{job="slow",operation="GET /"}', values: 0+100x20}
      - {series: 'neutron_perf_time_seconds_total{job="slow",operation="GET /"}', values: 0+20x20}
      - {series: 'neutron_perf_wait_seconds_total{job="slow",operation="GET /",wait="keystone"}', values: 0+15x20}
      - {series: 'neutron_perf_requests_total{job="quick",operation="GET /"}', values: 0+100x20}
      - {series: 'neutron_perf_time_seconds_total{job="quick",operation="GET /"}', values: 0+4x20}
      - {series: 'neutron_perf_wait_seconds_total{job="quick",operation="GET /",wait="keystone"}', values: 0+3x20}
      - {series: 'neutron_perf_requests_total{job="mixed",operation="GET /"}', values: 0+100x20}
      - {series: 'neutron_perf_time_seconds_total{job="mixed",operation="GET /"}', values: 0+20x20}
      - {series: 'neutron_perf_wait_seconds_total{job="mixed",operation="GET /",wait="keystone"}', values: 0+9x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: NeutronWaitsForOneThing
        exp_alerts:
          - exp_labels: {severity: warning, job: slow, wait: keystone}
            exp_annotations:
              summary: "API requests spend 75% of their time in the wait keystone."
              next: neutron-perf top --prometheus URL

  - name: a queue behind a slow service is not put down to the workers
    interval: 1m
    input_series:
      - {series: 'neutron_perf_requests_total{job="busy",operation="GET /"}', values: 0+100x20}
      - {series: 'neutron_perf_time_seconds_total{job="busy",operation="GET /"}', values: 0+20x20}
      - {series: 'neutron_perf_wait_seconds_total{job="busy",operation="GET /",wait="queue"}', values: 0+200x20}
      - {series: 'neutron_perf_requests_total{job="held",operation="GET /"}', values: 0+100x20}
      - {series: 'neutron_perf_time_seconds_total{job="held",operation="GET /"}', values: 0+20x20}
      - {series: 'neutron_perf_wait_seconds_total{job="held",operation="GET /",wait="queue"}', values: 0+200x20}
      - {series: 'neutron_perf_wait_seconds_total{job="held",operation="GET /",wait="ovsdb"}', values: 0+15x20}
      - {series: 'neutron_perf_requests_total{job="calm",operation="GET /"}', values: 0+100x20}
      - {series: 'neutron_perf_time_seconds_total{job="calm",operation="GET /"}', values: 0+20x20}
      - {series: 'neutron_perf_wait_seconds_total{job="calm",operation="GET /",wait="queue"}', values: 0+20x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: NeutronWorkersAreBusy
        exp_alerts:
          - exp_labels: {severity: warning, job: busy}
            exp_annotations:
              summary: "API requests queue for 2s before a worker takes them."
              next: neutron-perf top --prometheus URL

  - name: a listen queue is full only at its limit
    interval: 1m
    input_series:
      - {series: 'neutron_perf_listen_queue_peak{instance="a"}', values: 100x5}
      - {series: 'neutron_perf_listen_queue_peak{instance="b"}', values: 99x5}
      - {series: 'neutron_perf_worker_fact{instance="a",fact="listen_limit"}', values: 100x5}
      - {series: 'neutron_perf_worker_fact{instance="b",fact="listen_limit"}', values: 100x5}
    alert_rule_test:
      - eval_time: 3m
        alertname: NeutronListenQueueIsFull
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: "The listen queue on a is full, so clients are turned away."
              next: neutron-perf top --prometheus URL

  - name: more statements are not slower ones
    interval: 1m
    input_series:
      - {series: 'neutron_perf_statements_total{job="far"}', values: 0+1000x1500}
      - {series: 'neutron_perf_wait_seconds_total{job="far",wait="database"}', values: 0+1x1460 1466+6x39}
      - {series: 'neutron_perf_statements_total{job="busy"}', values: 0+1000x1460 1466000+6000x39}
      - {series: 'neutron_perf_wait_seconds_total{job="busy",wait="database"}', values: 0+1x1460 1466+6x39}
    alert_rule_test:
      - eval_time: 1490m
        alertname: NeutronDatabaseGotSlower
        exp_alerts:
          - exp_labels: {severity: warning, job: far}
            exp_annotations:
              summary: "A statement waits 6ms for the database, over twice as long as a day ago."
              next: neutron-perf top --prometheus URL --against 1d

  - name: a few failures and misses are no outage
    interval: 1m
    input_series:
      - {series: 'neutron_perf_events_total{event="token_cache_failures"}', values: 0+5x20}
      - {series: 'neutron_perf_events_total{event="nova_failures"}', values: 0+1x20}
      - {series: 'neutron_perf_events_total{event="token_cache_misses"}', values: 0+50x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: NeutronServiceFails
        exp_alerts:
          - exp_labels: {severity: critical, event: token_cache_failures}
            exp_annotations:
              summary: "Calls to another service fail: token_cache_failures."
              next: neutron-perf top --prometheus URL

  - name: updates are normal, but one that nobody owns is not
    interval: 1m
    input_series:
      - {series: 'neutron_perf_events_total{event="idl_updates"}', values: 0+500x20}
      - {series: 'neutron_perf_events_total{event="hash_ring_unowned"}', values: 0x10 3x10}
    alert_rule_test:
      - {eval_time: 9m, alertname: NeutronDropsOvnEvents, exp_alerts: []}
      - eval_time: 13m
        alertname: NeutronDropsOvnEvents
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "OVN's hash ring is empty, so nobody handles its events."
              next: neutron-perf top --prometheus URL

  - name: a task may run long
    interval: 1m
    input_series:
      - {series: 'neutron_perf_unfinished_request_seconds{instance="a",operation="PUT /",request_state="running"}', values: 90x5}
      - {series: 'neutron_perf_unfinished_request_seconds{instance="a",operation="GET /",request_state="running"}', values: 50x5}
      - {series: 'neutron_perf_unfinished_request_seconds{instance="a",operation="task sync",request_state="running"}', values: 90x5}
    alert_rule_test:
      - eval_time: 3m
        alertname: NeutronRequestHangs
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, operation: PUT /}
            exp_annotations:
              summary: "PUT / has run for 1m 30s on a."
              next: neutron-perf top --prometheus URL

  - name: a function that was always dear has not got dearer
    interval: 1m
    input_series:
      - {series: 'neutron_perf_cpu_seconds_total{job="a"}', values: 0+10x1650}
      - {series: 'neutron_perf_code_cpu_seconds_total{job="a",code="dear"}', values: 0+3x1650}
      - {series: 'neutron_perf_code_cpu_seconds_total{job="a",code="new"}', values: _x1520 0+2x129}
    alert_rule_test:
      - eval_time: 1640m
        alertname: NeutronFunctionGotDearer
        exp_alerts:
          - exp_labels: {severity: warning, job: a, code: new}
            exp_annotations:
              summary: "new now uses 20% of Neutron's CPU time."
              next: neutron-perf top --prometheus URL --by code --against 1d

  - name: one host is far behind its peers
    interval: 1m
    input_series:
      - {series: 'neutron_perf_requests_total{instance="a",operation="GET /"}', values: 0+100x40}
      - {series: 'neutron_perf_time_seconds_total{instance="a",operation="GET /"}', values: 0+5x40}
      - {series: 'neutron_perf_requests_total{instance="b",operation="GET /"}', values: 0+100x40}
      - {series: 'neutron_perf_time_seconds_total{instance="b",operation="GET /"}', values: 0+12x40}
      - {series: 'neutron_perf_requests_total{instance="c",operation="GET /"}', values: 0+100x40}
      - {series: 'neutron_perf_time_seconds_total{instance="c",operation="GET /"}', values: 0+50x40}
    alert_rule_test:
      - eval_time: 35m
        alertname: NeutronHostIsSlower
        exp_alerts:
          - exp_labels: {severity: warning, instance: c}
            exp_annotations:
              summary: "A request takes 500ms on c, over three times as long as on another host."
              next: neutron-perf top --prometheus URL

  - name: debug is on, or no token cache is set
    interval: 1m
    input_series:
      - {series: 'neutron_perf_worker_fact{instance="a",worker_kind="api",fact="debug"}', values: 1x70}
      - {series: 'neutron_perf_worker_fact{instance="a",worker_kind="api",fact="token_cache"}', values: 1x70}
      - {series: 'neutron_perf_worker_fact{instance="b",worker_kind="api",fact="debug"}', values: 0x70}
      - {series: 'neutron_perf_worker_fact{instance="b",worker_kind="api",fact="token_cache"}', values: 0x70}
    alert_rule_test:
      - eval_time: 65m
        alertname: NeutronSettingSlowsIt
        exp_alerts:
          - exp_labels: {severity: info, instance: a, worker_kind: api, fact: debug}
            exp_annotations:
              summary: "debug is 1 on a, which slows every request."
              next: Set debug = false, and [keystone_authtoken] memcached_servers.
          - exp_labels: {severity: info, instance: b, worker_kind: api, fact: token_cache}
            exp_annotations:
              summary: "token_cache is 0 on b, which slows every request."
              next: Set debug = false, and [keystone_authtoken] memcached_servers.

  - name: the counters' own health
    interval: 1m
    input_series:
      - {series: 'neutron_perf_last_count_timestamp_seconds{instance="stopped"}', values: 60+0x30}
      - {series: 'neutron_perf_last_count_timestamp_seconds{instance="well"}', values: 0+60x30}
      - {series: 'neutron_perf_last_count_timestamp_seconds{instance="ahead"}', values: 3600+60x30}
      - {series: 'neutron_perf_probe_off_reports_total{instance="blind",probe="sql"}', values: 0+12x30}
      - {series: 'neutron_perf_probe_off_reports_total{instance="blind",probe="joins"}', values: 0+12x30}
      - {series: 'neutron_perf_probe_off_reports_total{instance="once",probe="sql"}', values: 0+0x20 1+0x9}
      - {series: 'neutron_perf_folder_problems{instance="damaged"}', values: 1+0x30}
      - {series: 'neutron_perf_folder_problems{instance="well"}', values: 0+0x30}
      - {series: 'neutron_perf_folder_problems{instance="down"}', values: 0 0 stale}
      - {series: 'up{instance="well"}', values: 1+0x30}
      - {series: 'up{instance="down"}', values: 1 1 0+0x28}
      - {series: 'up{instance="not ours"}', values: 0+0x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: NeutronCountersAreStale
        exp_alerts:
          - exp_labels: {severity: warning, instance: stopped}
            exp_annotations:
              summary: Neutron on stopped has stored no counts for 15 minutes, or its clock is behind.
              next: neutron-perf doctor
      - eval_time: 30m
        alertname: NeutronClockIsAhead
        exp_alerts:
          - exp_labels: {severity: warning, instance: ahead}
            exp_annotations:
              summary: The clock of ahead is 1h 0m 0s ahead of Prometheus's.
              next: Set the clock. Counts that were made meanwhile stay under the wrong time.
      - eval_time: 30m
        alertname: NeutronProbeIsOff
        exp_alerts:
          - exp_labels: {severity: warning, instance: blind, probe: sql}
            exp_annotations:
              summary: The sql probe is often off on blind, so counts are missing.
              next: Look for "neutron-perf" in Neutron's log, and at disabled_probes.
      - eval_time: 30m
        alertname: NeutronCountersAreDamaged
        exp_alerts:
          - exp_labels: {severity: warning, instance: damaged}
            exp_annotations:
              summary: Some counters on damaged cannot be read.
              next: Read the log of neutron-perf metrics, which names the files.
      - eval_time: 30m
        alertname: NeutronCountersAreNotScraped
        exp_alerts:
          - exp_labels: {severity: warning, instance: down}
            exp_annotations:
              summary: neutron-perf metrics on down does not answer.
              next: Start it again. It loses no counts while it is down.
