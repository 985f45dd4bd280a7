"""Starts and stops a real Neutron, and what it needs."""
