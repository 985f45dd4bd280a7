"""Probes of OVN and its databases."""
