"""Makes the ids, MACs and addresses of a step the same in every server."""

import itertools
import random
import types
import uuid

from neutron.ipam.drivers.neutrondb_ipam import driver as ipam
from neutron_lib.utils import net
from oslo_utils import uuidutils

from neutron_perf.trial.inside import FIRST_STEP


def seed(step: int, round: int) -> None:
    """Ids rise, so their order stays the same when a change draws more or fewer of them."""
    numbers = itertools.count()

    def next_id() -> uuid.UUID:
        return uuid.UUID(f"{FIRST_STEP + step:04x}{next(numbers):04x}000040008000{round:012x}")

    vars(uuidutils)["uuid"] = types.SimpleNamespace(UUID=uuid.UUID, uuid4=next_id)
    for module in (net, ipam):
        vars(module)["random"] = random.Random(f"{step} {round}")
