"""From a finding to a diff that has been tried, with a test for Neutron's own suite."""
