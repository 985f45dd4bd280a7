import contextlib
import dataclasses
from pathlib import Path

import pytest

from neutron_perf.lab import Lab, LabSettings
from tests.lab.data.test_dump import mysqldump
from tests.patches.fallbacks import refuse_fallbacks, watch_patched_labs  # noqa: F401

# Each optional table that a port's load joins or probes has its extension here.
WITNESSED = LabSettings(
    service_plugins=(
        *LabSettings.service_plugins,
        "port_forwarding",
        "tests.patches.query_hooks.QueryHooks",
        "tests.patches.scope_hooks.ScopeHooks",
        "tests.patches.witness.Witness",
        "tests.patches.trunk_witness.TrunkExtender",
    ),
    extension_drivers=(
        *LabSettings.extension_drivers,
        *("port_hints", "port_trusted", "port_hardware_offload_type"),
    ),
    python_path=[Path(__file__).parents[2]],
    api_workers=1,
    plugin=False,
)


@contextlib.contextmanager
def witnessed_lab(**changes):
    with contextlib.ExitStack() as stack:
        with pytest.MonkeyPatch.context() as environment:
            environment.setenv("PYTHONHASHSEED", "0")  # Neutron makes lists from sets
            lab = stack.enter_context(Lab(dataclasses.replace(WITNESSED, **changes)))
        yield lab


@pytest.fixture(scope="package")
def stock_lab():
    with witnessed_lab() as lab:
        yield lab


@pytest.fixture(scope="package")
def patched_lab():
    with witnessed_lab(patched=True) as lab:
        yield lab


@pytest.fixture(scope="package")
def labs_on_mariadb(database_url, tmp_path_factory):
    """A stock lab, and a patched one that starts from its dump."""
    # Without the query hooks, which several patches make way for.
    plugins = [name for name in WITNESSED.service_plugins if "query_hooks" not in name]
    plugins.append("tests.patches.reseed.Reseed")
    both = {"database": database_url, "service_plugins": plugins, "plugin": True}
    dump = tmp_path_factory.mktemp("stock") / "neutron.sql"
    with witnessed_lab(**both) as stock:
        dump.write_bytes(mysqldump(stock.database_url))
        with witnessed_lab(**both, patched=True, from_dump=dump) as patched:
            yield stock, patched
