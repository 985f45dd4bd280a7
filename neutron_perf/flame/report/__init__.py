"""Samples as flamegraphs and as profiles for other viewers."""
