"""Findings for the terminal, the browser and a bug report."""
