"""The profiler for the OpenStack Neutron server."""
