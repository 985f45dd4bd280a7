"""A service plugin that works while it loads, and starts threads."""

import threading

import sqlalchemy as sa
from neutron_lib import context
from neutron_lib.db import api as db_api
from neutron_lib.services.base import ServicePluginBase

READS = 60


def read_one_by_one():
    admin = context.get_admin_context()
    with db_api.CONTEXT_READER.using(admin):
        for number in range(READS):
            admin.session.execute(sa.text("SELECT id FROM ports WHERE name = :n"), {"n": number})


def sync():
    read_one_by_one()


def idle():
    threading.Event().wait()


def sync_and_serve():
    read_one_by_one()
    idle()


class Starter(ServicePluginBase):
    supported_extension_aliases = ()

    def __init__(self):
        super().__init__()
        read_one_by_one()
        for work in (idle, sync, sync_and_serve):
            threading.Thread(target=work, daemon=True).start()

    def get_plugin_type(self):
        return "starter"

    def get_plugin_description(self):
        return "Works at start-up"
