"""Would the counters reach their folder?"""

from collections.abc import Iterator
from pathlib import Path

from neutron_perf.basics.errors import UserError
from neutron_perf.counters.store.layout import check_writable
from neutron_perf.doctor import user
from neutron_perf.doctor.note import Note
from neutron_perf.server import options
from neutron_perf.server.config import Config


def check_counters(config: Config) -> Iterator[Note]:
    if not config.ours["counters"]:
        message = "is off, so `top` and `metrics` will have nothing to show of this server"
        yield Note("warning", f"[{options.GROUP}] counters", message, "Set counters = true.")
        return
    subject, folder = f"[{options.GROUP}] counters_folder", Path(config.ours["counters_folder"])
    if not folder.is_absolute():
        fix = "Start it with / or $state_path."
        yield Note("problem", subject, "is not an absolute path, so processes may differ", fix)
        return
    try:
        check_writable(folder)
    except UserError as error:
        fix = "Create it for Neutron's user: install -d -m 700 -o USER FOLDER"
        yield Note("problem", subject, f"cannot be used by {user.name()}: {error}", fix)
    else:
        yield user.writable(subject, folder, config.ours.state_path)
