"""This folder is on the path of the Neutron on trial, for its sitecustomize."""
