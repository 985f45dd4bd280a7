"""A service plugin that brings two labs' random ids into step again, whatever each did before."""

from neutron_lib.callbacks import events, registry, resources
from neutron_lib.services.base import ServicePluginBase
from neutron_lib.utils import net


def start_again(resource, event, trigger, payload):
    if payload.desired_state.get("description") == "reseed":
        net.random.seed(1)  # the witness's, from which all ids and addresses come


class Reseed(ServicePluginBase):
    supported_extension_aliases = ()
    __filter_validation_support = True

    def __init__(self):
        registry.subscribe(start_again, resources.NETWORK, events.BEFORE_CREATE, priority=0)

    def get_plugin_type(self):
        return "reseed"

    def get_plugin_description(self):
        return __doc__
