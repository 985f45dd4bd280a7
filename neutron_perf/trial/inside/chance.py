"""Makes the ids, addresses and sets of a step come out the same in every server."""

import itertools
import random
import types
import uuid
from typing import Any

from neutron.ipam.drivers.neutrondb_ipam import driver as ipam
from neutron_lib.db import model_base
from neutron_lib.utils import net
from oslo_utils import uuidutils
from sqlalchemy.orm import InstanceState

from neutron_perf.trial.inside import FIRST_STEP

_objects = itertools.count()


def hash_objects_by_age() -> None:
    """Neutron walks sets of ORM objects, and their order decides what it has to load.

    By default, that order follows their addresses in memory.
    """
    initialise = InstanceState.__init__

    def numbering(state: Any, *arguments: Any) -> None:
        state.trial_number = next(_objects)
        initialise(state, *arguments)

    InstanceState.__init__ = numbering
    InstanceState.trial_number = 0  # of a copy
    InstanceState.__hash__ = lambda state: state.trial_number
    model_base.BASEV2.__hash__ = lambda row: hash(vars(row).get("_sa_instance_state", 0))


def seed(step: int, round: int) -> None:
    """Ids rise, so their order stays the same when a change draws more or fewer of them."""
    global _objects
    numbers, _objects = itertools.count(), itertools.count()

    def next_id() -> uuid.UUID:
        return uuid.UUID(f"{FIRST_STEP + step:04x}{next(numbers):04x}000040008000{round:012x}")

    vars(uuidutils)["uuid"] = types.SimpleNamespace(UUID=uuid.UUID, uuid4=next_id)
    for module in (net, ipam):
        vars(module)["random"] = random.Random(f"{step} {round}")
