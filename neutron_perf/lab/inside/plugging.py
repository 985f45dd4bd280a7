"""Has the simulated Open vSwitch agent wire the ports and trunks that are bound to its host.

The real agent polls its switch and batches what it finds. This one acts in the handler of
the notification that caused the work, so the work is in that trace and its counts repeat.
"""

import contextlib
import functools
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from neutron.api.rpc.callbacks import events as push_events
from neutron.api.rpc.callbacks import resources
from neutron.services.trunk.drivers.openvswitch import constants as ovs_trunk
from neutron.services.trunk.drivers.openvswitch import utils as trunk_utils
from neutron.services.trunk.rpc import agent as trunk_rpc
from neutron_lib import constants, context
from neutron_lib.callbacks import events, registry

from neutron_perf.lab.config import AGENT_HOST
from neutron_perf.lab.inside.activity import Activity
from neutron_perf.lab.inside.ovs_agent import OvsAgent

LOG = logging.getLogger(__name__)

PUSH_WAIT_SECONDS = 60


class Plugger(trunk_rpc.TrunkSkeleton):
    def __init__(
        self, activity: Activity, extensions: Any, wait_for_dhcp: Callable[[], None]
    ) -> None:
        self._wait_for_dhcp = wait_for_dhcp
        self._activity = activity
        self._extensions = extensions
        self._loop = threading.Lock()  # the real agent has one loop for all ports
        self._pushed = threading.Condition()
        self.agent = OvsAgent(AGENT_HOST)
        self.trunk_rpc = trunk_rpc.TrunkStub()
        self.forget()
        for event in (events.AFTER_UPDATE, events.AFTER_DELETE):
            registry.subscribe(self._handle_port, resources.PORT, event)
        super().__init__()

    def forget(self) -> None:
        self.paused = False
        self.failures: list[dict[str, str]] = []
        self._bound: set[str] = set()  # the ports that the cache shows on this host
        self._instances: dict[str, str] = {}  # each instance's port, and its bridge
        self._subports: dict[str, set[str]] = {}  # by trunk bridge
        self.agent.cache.__init__(self.agent.cache.resource_types)

    def handle_trunks(self, *push: object) -> None:
        """The real agent learns of a trunk from its bridge, too."""

    def handle_subports(self, _: object, kind: str, subports: Sequence[Any], event: str) -> None:
        trunk_id = subports[0].trunk_id
        bridge = trunk_utils.gen_trunk_br_name(trunk_id)
        if self.paused or bridge not in self._subports:
            return
        with self._activity:
            if event == push_events.CREATED:
                self._ports_appeared(self._wire_subports(trunk_id, subports))
            elif event == push_events.DELETED:
                port_ids = [subport.port_id for subport in subports]
                self._subports[bridge].difference_update(port_ids)
                self._report_trunk_active(trunk_id)
                self._ports_vanished(port_ids)

    def _handle_port(self, kind: str, event: str, trigger: object, payload: Any) -> None:
        port_id = payload.resource_id
        port = payload.latest_state if event == events.AFTER_UPDATE else None
        binding = _binding_on_this_host(port)
        with self._pushed:
            (self._bound.add if binding else self._bound.discard)(port_id)
            self._pushed.notify_all()
            if self.paused:
                return
            if port_id not in self._instances:
                if port and binding and port.device_owner.startswith("compute:"):
                    bridge = (binding.vif_details or {}).get("bridge_name", "")
                    self._instances[port_id] = bridge
                    if bridge.startswith(ovs_trunk.TRUNK_BR_PREFIX):
                        self._subports[bridge] = set()
                    self._in_thread(self._plug_instance, port_id, bridge)
            elif not binding:
                subports = self._subports.pop(self._instances.pop(port_id), ())
                self._in_thread(self._ports_vanished, [port_id, *sorted(subports)])
            elif "admin_state_up" in payload.metadata["changed_fields"]:
                self._in_thread(self._ports_appeared, [port_id])

    def _in_thread(self, work: Callable[..., None], *arguments: object) -> None:
        """The work waits for further pushes, so it must not hold one of their handlers."""

        def simulated_agent() -> None:
            try:
                work(*arguments)
            finally:
                self._activity.end()

        self._activity.begin()
        threading.Thread(target=simulated_agent, daemon=True).start()

    def _plug_instance(self, port_id: str, bridge: str) -> None:
        subport_ids = []
        if bridge.startswith(ovs_trunk.TRUNK_BR_PREFIX):
            with self._calling("get_trunk_details", port_id) as admin:
                trunk = self.trunk_rpc.get_trunk_details(admin, port_id)
                subport_ids = self._wire_subports(trunk.id, trunk.sub_ports)
        self._ports_appeared([port_id, *subport_ids])

    def _wire_subports(self, trunk_id: str, subports: Sequence[Any]) -> list[str]:
        """As in the real agent, a failed call is logged and never repeated."""
        with self._calling("update_subport_bindings", trunk_id) as admin:
            bindings = self.trunk_rpc.update_subport_bindings(admin, subports)
            port_ids = [port["id"] for port in bindings.get(trunk_id, [])]
            self._subports.get(trunk_utils.gen_trunk_br_name(trunk_id), set()).update(port_ids)
            if len(port_ids) < len(subports):
                raise LookupError(f"the server bound {len(port_ids)} of {len(subports)} subports")
            self._report_trunk_active(trunk_id)
            with self._pushed:
                if not self._pushed.wait_for(lambda: self._bound >= {*port_ids}, PUSH_WAIT_SECONDS):
                    LOG.warning("After %d s, not all subports were pushed", PUSH_WAIT_SECONDS)
            return port_ids
        return []

    def _report_trunk_active(self, trunk_id: str) -> None:
        with self._calling("update_trunk_status", trunk_id) as admin:
            self.trunk_rpc.update_trunk_status(admin, trunk_id, constants.ACTIVE)

    def _ports_appeared(self, port_ids: Sequence[str]) -> None:
        if not port_ids:
            return
        with self._loop, self._calling("update_device_list", port_ids[0]) as admin:
            to_extensions = functools.partial(self._extensions.handle_port, admin)
            up, _ = self.agent.wire(admin, port_ids, to_extensions)
            self._report_devices(admin, up, [])

    def _ports_vanished(self, port_ids: Sequence[str]) -> None:
        with self._loop, self._calling("update_device_list", port_ids[0]) as admin:
            self._report_devices(admin, [], port_ids)
            for port_id in port_ids:
                self._extensions.delete_port(admin, {"port_id": port_id})

    def _report_devices(self, admin: object, up: Sequence[str], down: Sequence[str]) -> None:
        self._wait_for_dhcp()  # so that it is always this report that makes a port ACTIVE
        for port_id in self.agent.report(admin, up, down):
            self._fail("update_device_list", "FailedDevice", port_id)

    @contextlib.contextmanager
    def _calling(self, call: str, resource: str) -> Iterator[Any]:
        try:
            yield context.get_admin_context_without_session()
        except Exception as error:
            LOG.exception("The simulated agent's %s failed for %s", call, resource)
            self._fail(call, type(error).__name__, resource)

    def _fail(self, call: str, error: str, resource: str) -> None:
        self.failures.append({"call": call, "error": error, "resource": resource})


def _binding_on_this_host(port: Any) -> Any:
    if port is None or not port.binding_levels:
        return None
    wanted = (AGENT_HOST, constants.ACTIVE, "ovs")
    here = (each for each in port.bindings if (each.host, each.status, each.vif_type) == wanted)
    return next(here, None)
