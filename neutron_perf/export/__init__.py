"""Sends finished traces to their destinations, off the request's thread."""
