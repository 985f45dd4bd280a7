"""Finds a workload, starts a lab or reaches a cloud for it, and writes its folder."""
