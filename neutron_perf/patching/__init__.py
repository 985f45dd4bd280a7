"""Our speed-ups for Neutron: the series of patches, applying them, and the indexes."""
