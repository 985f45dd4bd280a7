"""Refuses settings that cannot work together, before anything starts."""

from pathlib import Path

from neutron_perf.basics.errors import UserError
from neutron_perf.lab import config
from neutron_perf.lab.backends.backend import Backend
from neutron_perf.lab.backends.ovn import Ovn
from neutron_perf.lab.backends.ovs import Ovs
from neutron_perf.lab.data import dump_file
from neutron_perf.lab.settings import MAX_FILL, MAX_OVN_FILL, OVN, OVS, SIMULATED, LabSettings

BACKEND_CLASSES = {SIMULATED: Backend, OVN: Ovn, OVS: Ovs}


def choose_backend(settings: LabSettings) -> Backend:
    """Raises UserError if it cannot run here."""
    if settings.backend not in BACKEND_CLASSES:
        raise UserError(f"the backend must be one of {', '.join(BACKEND_CLASSES)}")
    if settings.dhcp_agent and settings.backend != OVS:
        raise UserError("--dhcp-agent needs --backend ovs")
    return BACKEND_CLASSES[settings.backend](settings)


def require_fillable(settings: LabSettings) -> None:
    if type(settings.fill) is not int or not 0 <= settings.fill <= MAX_FILL:
        raise UserError(f"fill must be a whole number of ports, at most {MAX_FILL:,}")
    if settings.ports_per_host < 1:
        raise UserError("ports_per_host must be at least 1")
    if settings.backend == OVN and settings.fill > MAX_OVN_FILL:
        raise UserError(f"with --backend ovn, a fill is at most {MAX_OVN_FILL:,} ports")
    if settings.fill and settings.backend == OVS:
        raise UserError(
            f"--fill does not go with --backend {settings.backend}: it writes only to Neutron's "
            "database, so a real agent would know nothing of those ports"
        )
    if settings.fill and settings.allow_database_changes:
        raise UserError("--fill needs a database of the lab's own; drop --allow-database-changes")


def examine_dump(settings: LabSettings) -> dump_file.Dump | None:
    if settings.from_dump is None:
        return None
    if settings.fill:
        raise UserError("--from-dump and --fill each make the whole cloud; give one of them")
    if settings.backend == OVS:
        raise UserError(
            "--from-dump needs the simulated agent or OVN: a real agent would act on it"
        )
    chosen = config.value_of(settings.config, "database", "connection")
    if not settings.database or chosen or settings.allow_database_changes:
        raise UserError("--from-dump needs --database, where the lab makes a database of its own")
    return dump_file.examine(Path(settings.from_dump))
