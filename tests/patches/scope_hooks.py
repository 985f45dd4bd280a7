"""A service plugin with query hooks, as one outside Neutron's tree may register.

The file `scope-hooks` in the lab's folder names those that are in force. In a patched lab it may
also name faults to plant.
"""

import importlib.util
from pathlib import Path

from neutron.db import models_v2
from neutron.db.models import securitygroup
from neutron_lib.db import model_query, utils
from neutron_lib.services.base import ServicePluginBase
from oslo_config import cfg

MODELS = (models_v2.Network, models_v2.Subnet, models_v2.Port, securitygroup.SecurityGroup)


def show_those_named_a(context, model, condition):
    return condition if condition is None else condition | (model.name == "a")


def show_all_that_is_shared(context, model, condition):
    """It relies on the join that neutron-lib makes."""
    if condition is None or not hasattr(model, "rbac_entries"):
        return condition
    return condition | (model.rbac_entries.property.mapper.class_.action == "access_as_shared")


def hide_those_named_b(context, model, query):
    scoped = utils.model_query_scope_is_project(context, model)
    return query.filter(model.name != "b") if scoped else query


HOOKS = {
    "named-a": {"filter": show_those_named_a},
    "all-shared": {"filter": show_all_that_is_shared},
    "not-named-b": {"query": hide_those_named_b},
}


def forget_entries_for_everyone(shared, *arguments):
    column, rows = shared(*arguments)
    return column, [row for row in rows if row.target_project != "*"]


def forget_own_networks(own_parents, session, context, parent, foreign_key):
    column, rows = own_parents(session, context, parent, foreign_key)
    return column, [] if parent is models_v2.Network else rows


FAULTS = [
    ("forgets-everyone", "neutron.db.visibility", "_shared", forget_entries_for_everyone),
    ("forgets-own-networks", "neutron.db.visibility", "_own_parents", forget_own_networks),
]


def in_force():
    switch = Path(cfg.CONF.state_path, "scope-hooks")
    return switch.read_text().split() if switch.exists() else []


def plant(name, module_name, function_name, fault):
    module = importlib.import_module(module_name)
    sound = getattr(module, function_name)

    def switched(*arguments):
        return fault(sound, *arguments) if name in in_force() else sound(*arguments)

    setattr(module, function_name, switched)


class ScopeHooks(ServicePluginBase):
    supported_extension_aliases = ()
    __filter_validation_support = True

    def __init__(self):
        registered = model_query.get_hooks

        def get_hooks(model):
            names = in_force() if model in MODELS else ()
            return [*registered(model), *(HOOKS[name] for name in names if name in HOOKS)]

        model_query.get_hooks = get_hooks
        if importlib.util.find_spec("neutron.db.visibility"):
            for fault in FAULTS:
                plant(*fault)

    def get_plugin_type(self):
        return "scope-hooks"

    def get_plugin_description(self):
        return __doc__
