"""Scenarios that drive a Neutron through its REST API."""
