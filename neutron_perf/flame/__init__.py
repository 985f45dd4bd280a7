"""Runs py-spy and joins its samples to spans."""
