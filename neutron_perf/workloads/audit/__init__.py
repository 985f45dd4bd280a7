"""Fills a Neutron at several sizes, and measures its API and its agents' calls at each."""
