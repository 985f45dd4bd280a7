"""A service plugin for the tests' Neutron, which makes one of our functions raise.

GET /sabotage/NAME breaks that function, mends the one before, and turns every probe on again.
It answers how often the one before was called. GET /sabotage/?reached lists the functions that
were called since it was last asked.
"""

import functools
import gc
import json
import threading
import types
from pathlib import Path

import paste.urlmap
from neutron_lib.services.base import ServicePluginBase

import neutron_perf
from neutron_perf.probes.base import Probe

PACKAGE = Path(neutron_perf.__file__).parent
OURS = tuple(str(PACKAGE / name) for name in ("probes", "recording", "runtime", "server/driver.py"))


def name_of(code):
    return f"{Path(code.co_filename).stem}.{code.co_name}:{code.co_firstlineno}"


def raising(*args, **kwargs):
    # This code runs with another module's globals.
    from tests.probes.saboteur import Saboteur

    Saboteur.hits += 1
    raise RuntimeError("a user's value")


@functools.cache
def targets():
    functions, probes = {}, []
    for thing in gc.get_objects():
        if type(thing) is types.FunctionType and thing.__code__.co_filename.startswith(OURS):
            functions.setdefault(name_of(thing.__code__), []).append((thing, thing.__code__))
        elif type(thing) is Probe:
            probes.append(thing)
    return functions, probes


class Saboteur(ServicePluginBase):
    __filter_validation_support = True
    hits = 0

    def __init__(self):
        super().__init__()
        self.broken, self.reached = [], set()
        original = paste.urlmap.URLMap.__call__

        def call(url_map, environ, start_response):
            if not environ["PATH_INFO"].startswith("/sabotage/"):
                return original(url_map, environ, start_response)
            start_response("200 OK", [])
            name = environ["PATH_INFO"].removeprefix("/sabotage/")
            return [json.dumps(self.sabotage(name) if name else self.spy()).encode()]

        paste.urlmap.URLMap.__call__ = call

    def get_plugin_type(self):
        return "saboteur"

    def get_plugin_description(self):
        return "Breaks the profiler for the tests"

    def spy(self):
        """Each request and RPC handler has a new thread, or one from before that is not seen."""
        threading.setprofile(lambda frame, event, _: self.reached.add(frame.f_code))
        names = {name_of(code) for code in list(self.reached) if code.co_filename.startswith(OURS)}
        self.reached.clear()
        return sorted(names)

    def sabotage(self, name):
        threading.setprofile(None)
        functions, probes = targets()
        for function, code in self.broken:
            function.__code__ = code
        for probe in probes:
            probe.on = True
        hits, Saboteur.hits = Saboteur.hits, 0
        self.broken = functions.get(name, [])
        for function, code in self.broken:
            function.__code__ = raising.__code__.replace(co_freevars=code.co_freevars)
        return hits
