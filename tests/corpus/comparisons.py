"""Counts the cost of a bug that works only inside one function, where no trace can count it."""

import ast
import types

import netaddr

MEMBERS = 100


def _member_comparisons(source):
    """Runs this source's function by itself, on addresses that count their comparisons."""
    compared = []

    class Address(tuple):
        __hash__ = tuple.__hash__

        def __eq__(self, other):
            compared.append(other)
            return super().__eq__(other)

    name = "_get_security_group_member_ips"
    [function] = (n for n in ast.walk(ast.parse(source)) if getattr(n, "name", "") == name)
    exec(ast.unparse(function), names := {"netaddr": netaddr})
    members = {"group": [Address((f"10.0.0.{n}", None)) for n in range(MEMBERS)]}
    plugin = types.SimpleNamespace(_select_ips_for_remote_group=lambda *_: members)
    info = names[name](plugin, None, {"sg_member_ips": {"group": {"IPv4": set()}}})
    assert len(info["sg_member_ips"]["group"]["IPv4"]) == MEMBERS
    return len(compared)


# By the bug's name. Each is given the text of the bug's file, with the bug or without it.
COUNTERS = {"members' addresses searched in a list": _member_comparisons}
