"""Starts a lab or reaches a cloud, runs a workload, and writes its folder."""
