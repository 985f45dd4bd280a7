"""Traces, results and findings as plain data, with their file formats."""
