"""Keeps chance from changing a request's counts."""

import os
import secrets
import time
import uuid
from collections.abc import Iterator
from types import SimpleNamespace

from neutron.api.rpc.callbacks import version_manager
from oslo_db.sqlalchemy import utils as sql_utils
from oslo_utils import uuidutils

from neutron_perf.lab.inside import FIXED_ORDER_FILE


def install() -> None:
    # Once a minute, one request that pushes to agents would also read the agents table.
    version_manager.VERSIONS_TTL = 10**9
    if os.path.exists(FIXED_ORDER_FILE):
        vars(uuidutils)["uuid"] = SimpleNamespace(UUID=uuid.UUID, uuid4=_rising_id)
        _fix_tie_breakers()


def _rising_id() -> uuid.UUID:
    """Pages go by id. These sort as they were made, and halfway through a fill's."""
    if not os.path.exists(FIXED_ORDER_FILE):
        return uuid.uuid4()
    return uuid.UUID(f"8000{time.monotonic_ns():016x}{secrets.token_hex(6)}")


class _Columns(frozenset[str]):
    def __iter__(self) -> Iterator[str]:
        return iter(sorted(super().__iter__()))


def _fix_tie_breakers() -> None:
    """Neutron adds a table's first unique key to a page's order, and takes it from a set.

    The id goes last, because a process that happens to take it hides the others' scan.
    """
    unique_keys = sql_utils.get_unique_keys

    def in_order(model: object) -> object:
        keys = unique_keys(model)
        if not (keys and os.path.exists(FIXED_ORDER_FILE)):
            return keys
        return sorted(map(_Columns, keys), key=lambda key: (key == {"id"}, list(key)))

    sql_utils.get_unique_keys = in_order
