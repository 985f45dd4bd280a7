"""Probes of Neutron's API, plugins, messages and agents."""
