"""Each mechanism driver's pre-commit, post-commit and binding, and the extension drivers."""

import copy
import functools
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.naming import code_tags, short_name
from neutron_perf.probes.neutron.plugins import for_each_plugin, public_methods, wrap_method
from neutron_perf.recording.callers import watch_package
from neutron_perf.recording.ledger import current
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.traces.tags import Layer


def _is_hook(name: str) -> bool:
    return name == "bind_port" or name.endswith(("_precommit", "_postcommit"))


def install(probe: Probe) -> None:
    def wrap_driver(driver: Any, *, mechanism: bool) -> None:
        cls = type(driver.obj)
        watch_package(cls.__module__)
        # A mechanism driver shows each hook. Ours and the extension drivers show their own.
        shows_all = mechanism and not cls.__module__.startswith("neutron_perf.")
        for name, function in public_methods(driver.obj):
            inherited = function.__module__.startswith("neutron_lib.")
            wanted = _is_hook(name) if mechanism else name.startswith("process_")
            if wanted and (shows_all or not inherited):
                label = SpanLabel(f"{driver.name}.{name}", Layer.DRIVER, code_tags(function))
                wrap_method(probe, driver.obj, name, label)

    def wrap_drivers(plugin: Any) -> None:
        if "mechanism_manager" in vars(plugin):
            for driver in plugin.mechanism_manager.ordered_mech_drivers:
                wrap_driver(driver, mechanism=True)
            for driver in plugin.extension_manager.ordered_ext_drivers:
                wrap_driver(driver, mechanism=False)

    # These run for each item of a list, so only a request that times them pays for each driver.
    def extending(original: Function) -> Function:
        @functools.lru_cache(maxsize=64)
        def one_by_one(manager: Any, name: str, drivers: tuple[Any, ...]) -> list[Function]:
            calls: list[Function] = []
            for driver in drivers:
                alone, method = copy.copy(manager), getattr(driver.obj, name)
                alone.ordered_ext_drivers = [driver]
                call: Function = functools.partial(original, alone, name)
                if not method.__module__.startswith("neutron_lib."):
                    span = f"extend {short_name(method)}"
                    label = SpanLabel(span, Layer.EXTENDER, code_tags(method), summed=True)
                    call = probe.spanned(call, label)
                calls.append(call)
            return calls

        @functools.wraps(original)
        def extend(manager: Any, name: str, *args: Any) -> None:
            calls = None
            if (ledger := current()) is not None and ledger.sums_calls:
                calls = probe.safely(one_by_one, manager, name, tuple(manager.ordered_ext_drivers))
            if not calls:
                original(manager, name, *args)
            for call in calls or ():
                call(*args)

        return extend

    for_each_plugin(probe, wrap_drivers)
    probe.patch("neutron.plugins.ml2.managers:ExtensionManager._call_on_dict_driver", extending)
