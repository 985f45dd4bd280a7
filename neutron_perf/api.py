"""What scripts and notebooks get from `import neutron_perf`."""

import os
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

from neutron_perf.basics.errors import UserError as UserError
from neutron_perf.explaining.explanation import explain as _explain
from neutron_perf.explaining.finding import Finding as Finding
from neutron_perf.explaining.finding import Growth as Growth
from neutron_perf.explaining.sizes import steps_of
from neutron_perf.results.result_file import read_runs
from neutron_perf.traces import trace_reader
from neutron_perf.traces.frames import Frame as Frame
from neutron_perf.traces.model import Costs as Costs
from neutron_perf.traces.model import Process as Process
from neutron_perf.traces.model import Span as Span
from neutron_perf.traces.model import Trace as Trace
from neutron_perf.traces.trace_set import Traces as Traces

_Path = str | os.PathLike[str]


def read_traces(
    paths: _Path | Iterable[_Path], *, on_problem: Callable[[str], None] | None = None
) -> Traces:
    """The traces in these files and folders, earliest first.

    A file that cannot be read raises UserError. With `on_problem`, that is called with the
    message instead, and the other files are still read.
    """
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    return trace_reader.read_traces((Path(os.path.expanduser(path)) for path in given), on_problem)


def explain(traces: Trace | Iterable[Trace]) -> list[Finding]:
    """The findings of these traces, worst first, as `neutron-perf explain` gives them.

    If spans are lost or probes were off, a UserWarning says which.
    """
    runs = read_runs(traces.paths, warnings.warn) if isinstance(traces, Traces) else []
    explanation = _explain([traces] if isinstance(traces, Trace) else traces, steps_of(*runs))
    for warning in explanation.warnings if explanation.broken or explanation.probes_off else ():
        warnings.warn(warning, stacklevel=2)
    return explanation.findings
