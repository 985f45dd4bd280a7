"""A service plugin that writes what the witness of `try` sees to a file, from every process.

It also seeds Neutron's ids, MACs and addresses, so that two servers can be compared exactly,
and brings the faults that a test can plant.
"""

import json
import random
import sys
import types
import uuid
from pathlib import Path

from neutron.ipam.drivers.neutrondb_ipam import driver as ipam
from neutron_lib.services.base import ServicePluginBase
from neutron_lib.utils import net
from oslo_config import cfg
from oslo_utils import uuidutils

from neutron_perf.trial.inside import witness
from tests.patches import chunk_faults

CHUNK_SIZE = 5  # so that a small trunk has several chunks


class Witness(ServicePluginBase):
    supported_extension_aliases = ()
    __filter_validation_support = True

    def __init__(self):
        chance = random.Random(str("uwsgi" in sys.modules))
        net.random = ipam.random = chance
        uuidutils.uuid = types.SimpleNamespace(
            UUID=uuid.UUID, uuid4=lambda: uuid.UUID(int=chance.getrandbits(128), version=4)
        )
        witness.install(write_down)
        chunk_faults.install(write_down)
        if bulk_ports := sys.modules.get("neutron.plugins.ml2.bulk_ports"):
            bulk_ports.CHUNK_SIZE = CHUNK_SIZE

    def get_plugin_type(self):
        return "witness"

    def get_plugin_description(self):
        return __doc__


def write_down(kind, entry):
    journal = Path(cfg.CONF.state_path, "journal")
    if entry and journal.exists():
        line = json.dumps([kind, *witness.plain(entry)])
        with journal.open("a") as file:
            file.write(line + "\n")
