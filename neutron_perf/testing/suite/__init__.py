"""The regression suite that `neutron-perf check` runs, with its baselines."""
