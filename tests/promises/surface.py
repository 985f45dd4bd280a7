"""Describes what the installed neutron-perf offers, as JSON, and what a later one lacks of it."""

import argparse
import contextlib
import importlib
import importlib.metadata
import inspect
import io
import json
from unittest import mock

PACKAGES = ("neutron_perf", "neutron_perf.lab", "neutron_perf.testing")
LAB_ATTRIBUTES = (
    *("url", "keystone", "folder", "trace_folder", "database_url", "python", "settings"),
    *("neutron_version", "neutron_folder", "patches"),
)
ABSENT = "(absent)"


def lacking(then, now, path=""):
    """Each part of the JSON `then` that `now` lacks or has changed. Added keys are welcome."""
    if isinstance(then, dict) and isinstance(now, dict):
        if "parameters" in then and path.endswith("()"):
            yield from (f"{path}: {reason}" for reason in _refused_calls(then, now))
        else:
            for key, value in then.items():
                yield from lacking(value, now.get(key, ABSENT), f"{path}/{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from lacking(*pair, f"{path}/{index}")
    elif then != now:
        yield f"{path}: was {then!r:.200}, is {now!r:.200}"


def _refused_calls(then, now):
    for name, was in then["parameters"].items():
        yield from lacking(was, now["parameters"].get(name, ABSENT), name)
    for name, parameter in now["parameters"].items():
        optional = "default" in parameter or name in ("*", "**")
        if name not in then["parameters"] and not optional:
            yield f"{name} is new and has no default"


def described(thing):
    if not callable(thing):
        return {}
    parameters = {}
    for position, p in enumerate(inspect.signature(thing).parameters.values()):
        name = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**", p.POSITIONAL_ONLY: str(position)}
        parameter = parameters[name.get(p.kind, p.name)] = {}
        if p.kind == p.POSITIONAL_OR_KEYWORD:
            parameter["position"] = position
        if p.default is not p.empty:
            parameter["default"] = repr(p.default)
    return {"()": {"parameters": parameters}}


def members(thing, names=None):
    special = ("__enter__", "__exit__")
    names = names or [name for name in dir(thing) if name[0] != "_" or name in special]
    return {name: described(getattr(thing, name)) for name in names if hasattr(thing, name)}


def public_names():
    found = {}
    for package in map(importlib.import_module, PACKAGES):
        for name in getattr(package, "__all__", ()):
            thing = getattr(package, name)
            entry = found[f"{package.__name__}.{name}"] = {}
            if not (inspect.isclass(thing) and issubclass(thing, Exception)):
                entry |= described(thing)
            if inspect.isclass(thing):
                ours = [cls for cls in thing.__mro__ if cls.__module__.startswith("neutron_perf")]
                own = {name for cls in ours for name in vars(cls)}
                public = [n for n in own if n[0] != "_" or n in ("__enter__", "__exit__")]
                entry |= members(thing, sorted(public)) if public else {}
                others = [cls for cls in thing.__mro__ if cls not in ours]
                entry["bases"] = {cls.__name__: True for cls in others}
    return found


def _stopped_after(method, main, words):
    """Runs a command until a parser's method has returned, and gives that parser, if it did."""
    real, reached = getattr(argparse.ArgumentParser, method), []

    def stop(parser, *args, **kwargs):
        real(parser, *args, **kwargs)
        reached.append(parser)
        raise SystemExit

    with (
        mock.patch.object(argparse.ArgumentParser, method, stop),
        contextlib.suppress(SystemExit),
    ):
        main(words)
    return reached[0] if reached else None


def parses(main, words):
    return bool(_stopped_after("parse_args", main, words))


def flags(main, words):
    parser = _stopped_after("format_help", main, [*words, "--help"])
    actions = parser._actions if parser else []
    found = {}
    for position, action in enumerate(a for a in actions if not a.option_strings):
        found[f"argument {position}"] = _values(action)
    for action in actions:
        found |= dict.fromkeys(action.option_strings, _values(action))
    required = [name for a in actions if a.required for name in a.option_strings]
    return found | {"required": sorted(required)}


def _values(action):
    counts = {None: [1], "?": [0, 1], "+": [1, 2], "*": [0, 1, 2], argparse.PARSER: [1]}
    return {
        "values": {str(count): True for count in counts.get(action.nargs, [action.nargs])},
        "choices": dict.fromkeys(map(str, action.choices or ()), True),
    }


def entry_point(group, name):
    [found] = importlib.metadata.entry_points(group=group, name=name)
    return found.load()


def command():
    return entry_point("console_scripts", "neutron-perf")


def printed(*words):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = command()([str(word) for word in words])
    return status, output.getvalue()


def options():
    [options] = [
        options
        for group, options in entry_point("oslo.config.opts", "neutron_perf")()
        if group == "neutron_perf"
    ]
    return {
        option.name: {"default": option.default} | ({"live": True} if option.mutable else {})
        for option in options
    }


def vocabulary():
    """The words that users put in configuration, queries and scripts."""
    from neutron_perf.probes import catalog
    from neutron_perf.traces import tags

    def texts(holder):
        return {text: True for name, text in vars(holder).items() if _is_word(name, text)}

    rules = entry_point("oslo.policy.policies", "neutron_perf")()
    extras = importlib.metadata.metadata("neutron-perf").get_all("Provides-Extra")
    return {
        "tags": texts(tags),
        "layers": texts(tags.Layer),
        "port events": texts(tags.PortEvent),
        "probes": dict.fromkeys(catalog.SERVER_PROBES, True),
        "policy": {rule.name: rule.check_str for rule in rules},
        "extras": dict.fromkeys(extras, True),
    }


def _is_word(name, text):
    return name.isupper() and isinstance(text, str)


def as_json(value):
    return json.loads(json.dumps(value))
