"""Tells clients that the server honours the X-Neutron-Perf header. It adds no resource."""

from neutron_lib.api.extensions import ExtensionDescriptor

from neutron_perf.server.extensions import ALIAS


# Neutron derives this name from the file's.
class Request_tracing(ExtensionDescriptor):
    @classmethod
    def get_name(cls) -> str:
        return "Request tracing"

    @classmethod
    def get_alias(cls) -> str:
        return ALIAS

    @classmethod
    def get_description(cls) -> str:
        return "Trace one request by sending the header X-Neutron-Perf: trace."

    @classmethod
    def get_updated(cls) -> str:
        return "2026-12-25T00:00:00-00:00"
