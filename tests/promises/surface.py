"""Describes what the installed neutron-perf offers, as JSON, and what a later one lacks of it."""

import argparse
import contextlib
import importlib.metadata
import io
import json
from unittest import mock

ABSENT = "(absent)"


def lacking(then, now, path=""):
    """Each part of the JSON `then` that `now` lacks or has changed. Added keys are welcome."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            yield from lacking(value, now.get(key, ABSENT), f"{path}/{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from lacking(*pair, f"{path}/{index}")
    elif then != now:
        yield f"{path}: was {then!r:.200}, is {now!r:.200}"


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


def policy_and_extras():
    rules = entry_point("oslo.policy.policies", "neutron_perf")()
    extras = importlib.metadata.metadata("neutron-perf").get_all("Provides-Extra")
    return {
        "policy": {rule.name: rule.check_str for rule in rules},
        "extras": dict.fromkeys(extras, True),
    }


def as_json(value):
    return json.loads(json.dumps(value))
