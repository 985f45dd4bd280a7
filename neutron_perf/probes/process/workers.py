"""The end of a forked worker. Those leave through os._exit, which skips atexit."""

import functools
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.runtime import process


def install(probe: Probe) -> None:
    from neutron.api.wsgi import WorkerService

    def then_flushing(original: Function) -> Function:
        @functools.wraps(original)
        def method(*args: Any, **kwargs: Any) -> Any:
            try:
                return original(*args, **kwargs)
            finally:
                probe.safely(process.flush_sinks)

        return method

    # After stop(), wait() still lets the handlers that are running finish.
    for method in ("stop", "wait"):
        probe.patch(f"neutron.service:RpcWorker.{method}", then_flushing)
        # Only the releases that can serve the API without uWSGI have such workers.
        if hasattr(WorkerService, method):
            probe.patch(f"neutron.api.wsgi:WorkerService.{method}", then_flushing)
    probe.patch("neutron.service:AllServicesNeutronWorker.stop", then_flushing)
