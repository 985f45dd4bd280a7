"""Applies series of patches to an installed Neutron, and takes them out."""
