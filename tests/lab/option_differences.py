"""Prints the options of a configuration file that differ from their defaults, as JSON.

It runs with the lab's Python, so that the defaults are those of the lab's Neutron.
"""

import configparser
import importlib.metadata
import json
import sys

from neutron.common import config
from neutron.conf import quota
from neutron.conf.plugins.ml2.drivers.ovn import ovn_conf
from neutron_lib.db import api  # noqa: F401  (which sets Neutron's defaults for the database)
from oslo_config import cfg

NAMESPACES = ("neutron", "neutron.db", "neutron.ml2", "neutron.extensions", "neutron_perf")
LIBRARIES = ("oslo.", "keystonemiddleware.", "osprofiler")


def declared():
    for entry in importlib.metadata.entry_points(group="oslo.config.opts"):
        if entry.name in NAMESPACES or entry.name.startswith(LIBRARIES):
            yield from entry.load()()
    yield from ovn_conf.list_opts()
    yield "quotas", quota.rbac_quota_opts


def main(path):
    config.register_common_config_options()
    options = {}
    for group, members in declared():
        section = str(getattr(group, "name", group) or "DEFAULT").lower()
        for option in members:
            for name in (option.dest, *(old.name for old in option.deprecated_opts)):
                options.setdefault((section, name), option)
    written = configparser.RawConfigParser(default_section="none")
    written.read(path)
    differing = []
    for section in written.sections():
        for name, text in written[section].items():
            option = options.get((section.lower(), name))
            if option is None or option.type(text) != _default(option):
                differing.append(f"{section}.{name}")
    print(json.dumps(differing))


def _default(option):
    return [] if option.default is None and isinstance(option, cfg.ListOpt) else option.default


main(sys.argv[1])
