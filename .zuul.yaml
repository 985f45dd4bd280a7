- job:
    name: neutron-perf-devstack
    parent: devstack
    description: |
      Stacks a cloud with OVN and the neutron-perf plugin, then
      runs every command that the plugin printed.
    # Zuul looks for the parent on the change's branch, and devstack has no `main`. This repository
    # has no `master`, so its own checkout stays the change's.
    override-checkout: master
    run: playbooks/devstack.yaml
    vars:
      # Nothing is cloned from here: devstack's roles copy Zuul's checkout to /opt/stack.
      devstack_plugins:
        neutron-perf: "https://{{ zuul.project.canonical_name }}"
      devstack_services:
        c-api: false
        c-bak: false
        c-sch: false
        c-vol: false
        s-account: false
        s-container: false
        s-object: false
        s-proxy: false
      zuul_copy_output:
        /opt/stack/data/neutron-perf/traces: logs

- project:
    check:
      jobs:
        - neutron-perf-devstack
