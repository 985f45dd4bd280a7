"""Which probes fit the Neutron that is installed beside this package?"""

import importlib.metadata
import warnings
from collections.abc import Iterator

from neutron_perf.doctor.note import Note
from neutron_perf.probes import catalog
from neutron_perf.server import options
from neutron_perf.server.config import Config
from neutron_perf.traces import probes_off

SUPPORTED = ("26", "27", "28", "29")
COUNTS = {"statements": "statements", "rows": "rows", "db_us": "time in SQL", "objects": "objects"}
# What every server loads, whatever its plugins.
CORE_MODULES = (
    "neutron.common.config",
    "neutron.service",
    "neutron.plugins.ml2.plugin",
    "neutron.pecan_wsgi.app",
)


def _why_neutron_does_not_import() -> str | None:
    try:
        for module in CORE_MODULES:
            importlib.import_module(module)
    except (Exception, SystemExit) as error:
        return f"{type(error).__name__}: {error}"
    return None


def _loss(off: list[str]) -> str:
    counts = [word for count, word in COUNTS.items() if count in probes_off.unknown_counts(off)]
    lost = ", ".join([*counts, *probes_off.unseen_work(off)])
    return f"these are not counted: {lost}" if lost else "traces may lack some detail"


def check_probes(config: Config) -> Iterator[Note]:
    try:
        version = importlib.metadata.version("neutron")
    except importlib.metadata.PackageNotFoundError:
        fix = "Install neutron-perf in Neutron's own Python environment, and run doctor there."
        yield Note("problem", "Neutron", "is not installed in this Python environment", fix)
        return
    if version.partition(".")[0] not in SUPPORTED:
        message = f"is not among the tested releases, {SUPPORTED[0]} to {SUPPORTED[-1]}"
        yield Note("warning", f"Neutron {version}", message, "Try it outside production first.")

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # from importing Neutron's libraries
        if reason := _why_neutron_does_not_import():
            fix = "Repair Neutron's own installation. Until then, no probe can be checked."
            yield Note("problem", f"Neutron {version}", f"cannot be imported: {reason}", fix)
            return
        misfits = catalog.check()
    disabled = set(config.ours["disabled_probes"])
    if disabled - misfits.keys():
        subject, fix = f"[{options.GROUP}] disabled_probes", f"Choose from {', '.join(misfits)}."
        yield Note("warning", subject, "names a probe that does not exist", fix)
    for name, reason in misfits.items():
        if reason and name not in disabled:
            fix = f"Update neutron-perf. Until then, {_loss([name])}."
            yield Note("warning", f"probe {name}", f"does not fit Neutron {version}: {reason}", fix)
    if fitting := [name for name, reason in misfits.items() if not (reason or name in disabled)]:
        yield Note("ok", "probes", f"that fit Neutron {version}: {', '.join(fitting)}")
    if off := [name for name in misfits if name in disabled]:
        yield Note("ok", "probes", f"that are disabled: {', '.join(off)}. So {_loss(off)}")
