"""The audit's service plugin: each traced request finds the policy's cache empty."""

import neutron.policy  # noqa: F401 (make_steady changes it only once it is loaded)
from neutron_lib.services.base import ServicePluginBase

from neutron_perf.probes.neutron import policy_cache


class ColdPolicyPlugin(ServicePluginBase):
    supported_extension_aliases = ()
    __filter_validation_support = True

    def __init__(self) -> None:
        super().__init__()
        policy_cache.make_steady(every_trace=True)

    def get_plugin_type(self) -> str:
        return "neutron_perf_cold_policy"

    def get_plugin_description(self) -> str:
        return "Keeps the clock out of the audit's counts"
