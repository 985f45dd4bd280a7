"""The neutron-perf command: one file per subcommand."""
