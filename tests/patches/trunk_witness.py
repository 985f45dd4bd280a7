"""Out-of-tree plugins for the comparisons of trunks. They run inside Neutron."""

import json
from pathlib import Path

from neutron.objects.trunk import Trunk
from neutron.services.trunk import models
from neutron_lib.db import model_query, resource_extend
from neutron_lib.plugins import directory
from neutron_lib.services.base import ServicePluginBase
from oslo_config import cfg
from sqlalchemy import orm

from neutron_perf.trial.inside.witness import plain
from tests.patches import trunk_faults


class Plugin(ServicePluginBase):
    supported_extension_aliases = ()

    def get_plugin_type(self):
        return type(self).__name__

    def get_plugin_description(self):
        return self.__doc__


class TrunkExtender(Plugin):
    """Writes down what an extender of trunks is given.

    After it has seen a trunk named "hooked", a query hook hides subports until it sees another.
    """

    __filter_validation_support = True

    def __init__(self):
        resource_extend.register_funcs("trunks", [extend])
        trunk_faults.blind_extenders(Trunk, cfg.CONF.state_path)


def hide_vlan_2(context, model, query):
    subport = models.SubPort
    return query.options(orm.with_loader_criteria(subport, subport.segmentation_id != 2))


def extend(trunk, row):
    hook = hide_vlan_2 if trunk["name"] == "hooked" else None
    model_query.register_hook(models.Trunk, "witness", hook, None)
    journal = Path(cfg.CONF.state_path, "journal")
    if not journal.exists():
        return
    given = {"dict": trunk, "row": row, "tags": [tag.tag for tag in row.standard_attr.tags]}
    try:
        given["row's subports"] = list(row.sub_ports)
    except orm.exc.DetachedInstanceError:
        given["row's subports"] = "expired"  # by an add, in stock Neutron too
    with journal.open("a") as file:
        file.write(json.dumps(["extender", "trunks", plain(given)]) + "\n")


class OvnEvents(Plugin):
    """Makes a list of trunks wait until Neutron has handled all that OVN has told it."""

    __filter_validation_support = True

    def __init__(self):
        from neutron.plugins.ml2.drivers.ovn.mech_driver.ovsdb import impl_idl_ovn
        from neutron.services.trunk.drivers.ovn import trunk_driver

        trunk_driver.CHUNK_SIZE = 3  # so that four subports make two chunks
        trunk_faults.shift_tags(impl_idl_ovn.OvsdbNbOvnIdl, cfg.CONF.state_path)
        plugin = directory.get_plugin("trunk")
        get_trunks = plugin.get_trunks

        def after_events(*args, **kwargs):
            north = directory.get_plugin().mechanism_manager.mech_drivers["ovn"].obj.nb_ovn
            # The answer to a transaction follows every earlier update on its connection.
            with north.transaction(check_error=True, bump_nb_cfg=True) as transaction:
                transaction.add(north.db_list("NB_Global"))
            north.idl.notify_handler.notifications.join()
            return get_trunks(*args, **kwargs)

        plugin.get_trunks = after_events
