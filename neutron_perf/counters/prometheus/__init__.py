"""Gives a host's counters to Prometheus, and reads a fleet's back."""
