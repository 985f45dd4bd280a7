"""Each mechanism driver's pre-commit, post-commit and binding, and the extension drivers."""

from typing import Any

from neutron_perf.probes.base import Probe
from neutron_perf.probes.naming import code_tags
from neutron_perf.probes.neutron.plugins import for_each_plugin, public_methods, wrap_method
from neutron_perf.recording.callers import watch_package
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

    for_each_plugin(probe, wrap_drivers)
