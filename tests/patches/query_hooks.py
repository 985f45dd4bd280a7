"""A service plugin with query hooks, as an out-of-tree plugin may register them.

They do nothing until a file named `query-hook` in the lab's folder names one of the KINDS.
"""

from pathlib import Path

from neutron.db import models_v2
from neutron.db.models import l3, segment
from neutron_lib.db import model_query
from neutron_lib.services.base import ServicePluginBase
from oslo_config import cfg
from sqlalchemy import orm

COLLECTIONS = {
    models_v2.Port: "dhcp_opts",
    models_v2.Subnet: "dns_nameservers",
    models_v2.Network: "subnets",
    segment.NetworkSegment: "segment_host_mapping",
    l3.Router: "attached_ports",
}


def with_option(option):
    return lambda query, collection: query.options(option(collection))


def tags_by_join(collection):
    owner = collection.class_.standard_attr
    return orm.joinedload(owner).joinedload(owner.property.mapper.class_.tags)


def hiding_rows(collection):
    return orm.with_loader_criteria(collection.property.mapper.class_, False)


KINDS = {
    "joinedload": with_option(orm.joinedload),
    "subqueryload": with_option(orm.subqueryload),
    "noload": with_option(orm.noload),
    "nested": with_option(tags_by_join),
    "selectinload": with_option(orm.selectinload),
    "lazyload": with_option(orm.lazyload),
    "wildcard": with_option(lambda collection: orm.Load(collection.class_).lazyload("*")),
    "defer": with_option(lambda collection: orm.defer(collection.class_.name)),
    "criteria": with_option(hiding_rows),
    "contains_eager": lambda query, each: query.outerjoin(each).options(orm.contains_eager(each)),
    "join": lambda query, collection: query.outerjoin(collection),
    "no_eager_loads": lambda query, _: query.enable_eagerloads(False),
    "populate_existing": lambda query, _: query.populate_existing(),
}


def hook(context, model, query):
    choice = Path(cfg.CONF.state_path, "query-hook")
    if not choice.exists() or query.column_descriptions[0]["expr"] is not model:
        return query
    kind = choice.read_text()
    if model is l3.Router and kind in ("wildcard", "defer", "no_eager_loads"):
        return query  # stock Neutron renders a router after its transaction, and would fail
    return KINDS[kind](query, getattr(model, COLLECTIONS[model]))


class QueryHooks(ServicePluginBase):
    supported_extension_aliases = ()
    __filter_validation_support = True

    def __init__(self):
        for model in COLLECTIONS:
            model_query.register_hook(model, "witness", hook, None)

    def get_plugin_type(self):
        return "query-hooks"

    def get_plugin_description(self):
        return __doc__
