"""A folder for a trial's copies of Neutron."""

import contextlib
import tempfile
from collections.abc import Iterator

from neutron_perf.lab.process.processes import Supervisor


@contextlib.contextmanager
def scratch_folder() -> Iterator[str]:
    """It is removed even if this process is killed, as by a job's time limit."""
    with (
        contextlib.closing(Supervisor()) as supervisor,
        tempfile.TemporaryDirectory(prefix="neutron-perf-try-") as folder,
    ):
        supervisor.remove_at_end("folder", folder)
        try:
            yield folder
        finally:
            supervisor.remove_at_end("folder", folder, wanted=False)
