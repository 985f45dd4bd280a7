"""Runs inside the server, and gives its functions the code that a changed file now has.

That spares a start of Neutron for each bug that changes only the bodies of functions. Like a start,
it makes the profiler forget which calls were slow.
"""

import gc
import signal
import types
from collections import Counter
from pathlib import Path

SIGNAL = signal.SIGUSR1
ORDER = "swap.order"  # beside neutron/: the changed file's path, and then its earlier text

_replaced = []  # The profiler knows code by its address, so none may be freed.


def listen(copy):
    signal.signal(SIGNAL, lambda *_: _swap(Path(copy, ORDER)))


def _swap(order):
    file, _, earlier = order.read_text().partition("\n")
    old, new = (_functions(text, file) for text in (earlier, Path(file).read_text()))
    changes = {(code.co_qualname, code.co_firstlineno): new.get(key) for key, code in old.items()}
    for each in gc.get_objects():
        if type(each) is types.FunctionType and (code := each.__code__).co_filename == file:
            _replaced.append(code)
            each.__code__ = changes.get((code.co_qualname, code.co_firstlineno)) or code
    _forget_slow_calls()
    order.unlink()


def _forget_slow_calls():
    from neutron_perf.probes.database import examined
    from neutron_perf.recording.tracer import TRACER

    TRACER._worker().histories.clear()
    examined._slow.clear()


def _functions(text, file):
    """By name, and by place among those of that name."""
    found, seen, codes = {}, Counter(), [compile(text, file, "exec")]
    for code in codes:
        codes += (each for each in code.co_consts if isinstance(each, types.CodeType))
        seen[code.co_qualname] += 1
        found[code.co_qualname, seen[code.co_qualname]] = code
    return found
