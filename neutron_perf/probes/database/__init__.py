"""Probes of SQL and the ORM."""
