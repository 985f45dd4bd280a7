"""A service plugin that stalls in the way that a network's name or an agent's host asks for."""

import socket
import time

from neutron_lib.callbacks import events, registry, resources
from neutron_lib.services import base
from oslo_service import loopingcall

SECONDS = 2


def asleep():
    time.sleep(SECONDS)


def listening():
    near, far = socket.socketpair()
    near.settimeout(SECONDS)
    with near, far:
        try:
            near.recv(1)
        except TimeoutError:
            return


def burning():
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        sum(range(500_000))


def tidy_up():
    asleep()
    raise loopingcall.LoopingCallDone


def in_a_task():
    loopingcall.FixedIntervalLoopingCall(tidy_up).start(1)


WAYS = {way.__name__: way for way in (asleep, listening, burning, in_a_task)}


@registry.has_registry_receivers
class StallingPlugin(base.ServicePluginBase):
    supported_extension_aliases = ()
    __filter_validation_support = True

    @classmethod
    def get_plugin_type(cls):
        return "stalling"

    def get_plugin_description(self):
        return "Stalls"

    @registry.receives(resources.NETWORK, [events.AFTER_UPDATE])
    @registry.receives(resources.AGENT, [events.AFTER_CREATE])
    def stall(self, resource, event, trigger, payload):
        state = payload.desired_state or payload.latest_state
        if way := WAYS.get(state.get("name") or state.get("host")):
            way()
