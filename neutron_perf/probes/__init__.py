"""The only code that wraps Neutron's internals: one file per thing observed."""
