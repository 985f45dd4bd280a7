"""Neutron loads each file of this folder as an API extension."""

ALIAS = "request-tracing"
