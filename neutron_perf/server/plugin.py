"""The service plugin. Loading it is all that tracing needs."""

from neutron_lib.services.base import ServicePluginBase

from neutron_perf.server import extensions
from neutron_perf.server.activation import activate
from neutron_perf.server.block_tracing import BlockTracing


class PerfPlugin(BlockTracing, ServicePluginBase):
    supported_extension_aliases = [extensions.ALIAS]  # noqa: RUF012
    # Without it, Neutron 26 to 28 stop validating filters for the whole API.
    __filter_validation_support = True

    def __init__(self) -> None:
        super().__init__()
        from neutron.api.extensions import append_api_extensions_path

        append_api_extensions_path(list(extensions.__path__))
        activate()

    def get_plugin_type(self) -> str:
        return "neutron_perf"

    def get_plugin_description(self) -> str:
        return "Traces API requests, RPC handlers and SQL"
