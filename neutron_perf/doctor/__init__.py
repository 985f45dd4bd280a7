"""Reads a server's configuration and says what keeps traces away or slows Neutron down."""
