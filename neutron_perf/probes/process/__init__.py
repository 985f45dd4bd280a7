"""Probes of the process: its threads, locks, commands and outgoing calls."""
