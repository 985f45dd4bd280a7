"""Says whether Neutron is healthy, what the cause is if not, and what to change."""
