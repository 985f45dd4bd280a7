"""Resource extenders, each summed into one span, and which of them `fields` made needless."""

import functools
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.naming import code_tags, short_name
from neutron_perf.probes.neutron import plugins
from neutron_perf.recording.ledger import Ledger, current
from neutron_perf.recording.nodes import Node, SpanLabel
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer

MAX_NODES = 2000

# The keys that each extender has been seen to add to a resource.
_added: dict[SpanLabel, set[str]] = {}


def _keys_of(items: list[Any]) -> set[str]:
    return set().union(*(item for item in items if isinstance(item, dict)))


def _learning(probe: Probe, reference: Function, label: SpanLabel) -> Function:
    """Calls an extender, and looks at the keys only when it adds a number not seen before."""
    keys, counts = _added.setdefault(label, set()), {0}

    def learn_bulk(items: list[Any], before: set[str]) -> None:
        keys.update(_keys_of(items) - before)

    def extend(resource: Any, /, *args: Any) -> None:
        if not (alive := reference()):
            return
        if type(resource) is dict:
            size = len(resource)
            alive(resource, *args)
            if len(resource) - size not in counts:
                counts.add(len(resource) - size)
                keys.update(list(resource)[size:])
        else:
            before = probe.safely(_keys_of, resource) if type(resource) is list else None
            alive(resource, *args)
            if before:
                probe.safely(learn_bulk, resource, before)

    return extend


def _note_fields(ledger: Ledger, call: Node, fields: Any, result: Any) -> None:
    """Marks the work that was for nothing. The fields' names came from a user, and stay here."""
    if not (fields and isinstance(fields, list | tuple | set) and isinstance(result, list | dict)):
        return
    wanted = {"project_id" if name == "tenant_id" else name for name in fields}
    call.set(tag.FIELDS, len(wanted))
    given = wanted & _keys_of(result if isinstance(result, list) else [result])
    own = {call}
    for node in ledger.nodes[call.index + 1 : call.index + MAX_NODES]:
        if node.parent not in own or node.label.layer == Layer.PLUGIN:
            continue
        if node.label.layer == Layer.EXTENDER:
            if (keys := _added.get(node.label)) and keys.isdisjoint(wanted):
                node.set(tag.LEFT_OUT, ",".join(sorted(map(str, keys))))
        elif node.label.layer != Layer.SQL:
            own.add(node)
        elif given and (path := node.subject_of(tag.LOADED_BY)) and not node.get(tag.LAZY_LOAD, 0):
            # Where each field is an attribute of the model, no other attribute was needed.
            first, last = path[0][0], path[-1][0]
            if first.key not in wanted and given.issubset(first.parent.attrs.keys()):
                node.set(tag.LEFT_OUT, last.key)


def install(probe: Probe) -> None:
    from neutron_lib.utils.helpers import resolve_ref

    # By resource: the registry's weak references when last seen, and their wrappers.
    known: dict[str, tuple[list[Any], list[Any]]] = {}

    def wrap(reference: Any) -> Any:
        extender = resolve_ref(reference)
        if not callable(extender):
            return reference
        name = f"extend {short_name(extender)}"
        label = SpanLabel(name, Layer.EXTENDER, code_tags(extender), summed=True)
        extend = _learning(probe, functools.partial(resolve_ref, reference), label)
        return probe.spanned(extend, label)

    def wrappers(resource: str, references: list[Any]) -> list[Any]:
        if resource not in known or known[resource][0] != references:
            known[resource] = (list(references), [wrap(each) for each in references])
        return known[resource][1]

    def listing(original: Function) -> Function:
        @functools.wraps(original)
        def get_funcs(resource: str) -> Any:
            references = original(resource)
            if (ledger := current()) is None or not ledger.sums_calls:
                return references
            return probe.safely(wrappers, resource, references) or references

        return get_funcs

    probe.patch("neutron_lib.db.resource_extend:get_funcs", listing)
    plugins.watch_calls(probe, _note_fields)
