"""Resource extenders. They run once per item, so each is summed into one span."""

import functools
from typing import Any

from neutron_perf.model.tags import Layer
from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.naming import code_tags, short_name
from neutron_perf.recording.nodes import Point
from neutron_perf.recording.recorder import current


def install(probe: Probe) -> None:
    from neutron_lib.utils.helpers import resolve_ref

    # By resource: the registry's weak references when last seen, and their wrappers.
    known: dict[str, tuple[list[Any], list[Any]]] = {}

    def wrap(reference: Any) -> Any:
        extender = resolve_ref(reference)
        if not callable(extender):
            return reference

        def extend(*args: Any) -> None:
            if alive := resolve_ref(reference):
                alive(*args)

        name = f"extend {short_name(extender)}"
        return probe.spanned(extend, Point(name, Layer.EXTENDER, code_tags(extender), summed=True))

    def wrappers(resource: str, references: list[Any]) -> list[Any]:
        if resource not in known or known[resource][0] != references:
            known[resource] = (list(references), [wrap(each) for each in references])
        return known[resource][1]

    def listing(original: Function) -> Function:
        @functools.wraps(original)
        def get_funcs(resource: str) -> Any:
            references = original(resource)
            if current() is None:
                return references
            return probe.safely(wrappers, resource, references) or references

        return get_funcs

    probe.patch("neutron_lib.db.resource_extend:get_funcs", listing)
