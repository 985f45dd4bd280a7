"""A host's folder of counters."""
