"""Tries a change on the load that a cloud's counters describe."""
