{# Rally fills these in from --task-args, such as '{"times": 100, "concurrency": 8}'. #}
{% set times = times | default(4) %}
{% set concurrency = concurrency | default(2) %}
{% set ports = ports | default(8) %}
---
version: 2
title: Neutron, with one trace for each iteration
subtasks:
  - title: Create and list networks
    scenario:
      NeutronNetworks.create_and_list_networks: {}
    # Keep this runner: the serial one gives all its iterations one trace id.
    runner: &runner
      constant: {times: {{ times }}, concurrency: {{ concurrency }}}
    contexts: &contexts
      users: {tenants: 1, users_per_tenant: 1}
      quotas:
        neutron: {network: -1, port: -1}
    sla: &sla
      failure_rate: {max: 0}

  - title: Create and list trunks
    scenario:
      NeutronTrunks.create_and_list_trunks: {subport_count: {{ ports }}}
    runner: *runner
    contexts: *contexts
    sla: *sla
