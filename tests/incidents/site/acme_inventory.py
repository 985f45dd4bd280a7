"""A site's own service plugin, with the faults that such plugins get. Neutron loads it."""

import hashlib
import logging
import threading
import time
from pathlib import Path

from neutron_lib.callbacks import events, registry, resources
from neutron_lib.services import base
from oslo_config import cfg

LOG = logging.getLogger(__name__)

SIGNING_FILE = Path("acme-signing")  # in the server's working folder
SIGNING_CPU_SECONDS = 0.024
STALLING_NAME, STALL_SECONDS = "unknown-to-the-inventory", 8


@registry.has_registry_receivers
class InventoryPlugin(base.ServicePluginBase):
    supported_extension_aliases = []
    __filter_validation_support = True

    def __init__(self):
        super().__init__()
        threading.Thread(target=follow_configuration, daemon=True).start()

    @classmethod
    def get_plugin_type(cls):
        return "acme-inventory"

    def get_plugin_description(self):
        return "Keeps an inventory of ports"

    @registry.receives(resources.PORT, [events.AFTER_UPDATE])
    def look_up_owner(self, resource, event, trigger, payload):
        if payload.latest_state["name"] == STALLING_NAME:
            time.sleep(STALL_SECONDS)

    @registry.receives(resources.PORT, [events.AFTER_UPDATE])
    def sign_record(self, resource, event, trigger, payload):
        if SIGNING_FILE.exists():
            digest, end = b"", time.thread_time() + SIGNING_CPU_SECONDS
            while time.thread_time() < end:
                for _ in range(200):
                    digest = hashlib.sha256(digest).digest()
            LOG.info("Signed the record of a port")


def follow_configuration():
    """Does what SIGHUP does to Neutron's other services. Under uWSGI it would restart them."""
    file = Path(cfg.CONF.config_file[0])
    known = file.stat().st_mtime_ns
    while True:
        time.sleep(0.2)
        if (changed := file.stat().st_mtime_ns) != known:
            known = changed
            cfg.CONF.mutate_config_files()
