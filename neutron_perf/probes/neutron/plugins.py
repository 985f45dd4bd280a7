"""The public methods of the core plugin and the service plugins."""

import functools
import inspect
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType
from typing import Any

from neutron_perf.probes.base import After, Function, Probe
from neutron_perf.probes.naming import code_tags, longest_list
from neutron_perf.recording.callers import watch_package
from neutron_perf.recording.ledger import Ledger
from neutron_perf.recording.nodes import Node, SpanLabel
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer

LEAST_OBJECTS, LEAST_LIST = 50, 10

# For other probes: these see each call that returns in detail, with its `fields` and its result.
CallWatcher = Callable[[Ledger, Node, Any, Any], None]
_call_watchers: list[tuple[Probe, CallWatcher]] = []


def watch_calls(probe: Probe, watcher: CallWatcher) -> None:
    probe.plan(lambda: _call_watchers.append((probe, watcher)))


def public_methods(instance: object) -> Iterator[tuple[str, FunctionType]]:
    """Without touching a property, or a method that the instance has replaced."""
    for name in dir(type(instance)):
        member = inspect.getattr_static(instance, name, None)
        if isinstance(member, FunctionType) and name[0] != "_" and name not in vars(instance):
            yield name, member


def wrap_method(
    probe: Probe, instance: object, name: str, label: SpanLabel, after: After | None = None
) -> None:
    """On the instance: Neutron finds its decorated methods by their identity in the class."""
    function = getattr(type(instance), name)
    wrapper = probe.spanned(function, label, stack=label.layer == Layer.PLUGIN, after=after)
    setattr(instance, name, MethodType(wrapper, instance))


def for_each_plugin(probe: Probe, visit: Function) -> None:
    """Plan to visit the plugins that have loaded, and those that load later."""
    from neutron_lib.plugins import directory

    def adding(original: Function) -> Function:
        @functools.wraps(original)
        def add_plugin(plugins: Any, alias: str, plugin: object) -> None:
            original(plugins, alias, plugin)
            probe.attach(visit, plugin)

        return add_plugin

    def visit_loaded() -> None:
        for plugin in list(directory._get_plugin_directory()._plugins.values()):
            probe.attach(visit, plugin)

    probe.patch("neutron_lib.plugins.directory:_PluginDirectory.add_plugin", adding)
    probe.plan(visit_loaded)


def _takes_context(parameters: list[str]) -> bool:
    """The methods that do a request's work do, unlike get_plugin_type and its kind."""
    return any("context" in name or name in ("ctx", "ctxt") for name in parameters[1:3])


def _returned(
    fields_at: int,
    ledger: Ledger,
    node: Node,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    result: Any,
) -> None:
    if isinstance(result, list):
        node.add(tag.ITEMS, len(result))
    if ledger.detailed:
        fields = args[fields_at] if 0 < fields_at < len(args) else kwargs.get("fields")
        for probe, watcher in _call_watchers:
            probe.safely(watcher, ledger, node, fields, result)
    if ledger.objects >= LEAST_OBJECTS:
        resource = result[0] if isinstance(result, list) and result else result
        if (longest := longest_list(resource, 1)) >= LEAST_LIST:
            node.set(tag.LONGEST_LIST, longest)
    root = ledger.root
    method = root.label.tags.get(tag.HTTP_METHOD)
    if method in ("POST", "PUT") and ".get_" not in node.label.name and _is_outermost(node):
        root.set(tag.ITEMS_IN, longest_list((*args, *kwargs.values())) or 1)


def _is_outermost(node: Node) -> bool:
    ancestor = node.parent
    while ancestor is not None and ancestor.label.layer != Layer.PLUGIN:
        ancestor = ancestor.parent
    return ancestor is None


def install(probe: Probe) -> None:
    def wrap_plugin(plugin: object) -> None:
        cls = type(plugin)
        if cls.__module__.startswith(("neutron_perf.server", "unittest.")):
            return
        watch_package(cls.__module__)
        for name, function in public_methods(plugin):
            if _takes_context(parameters := list(inspect.signature(function).parameters)):
                fields_at = parameters.index("fields") if "fields" in parameters else 0
                label = SpanLabel(f"{cls.__name__}.{name}", Layer.PLUGIN, code_tags(function))
                wrap_method(probe, plugin, name, label, functools.partial(_returned, fields_at))

    for_each_plugin(probe, wrap_plugin)
