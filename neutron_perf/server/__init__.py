"""What Neutron loads: plugin, driver, extensions, options and policy."""
