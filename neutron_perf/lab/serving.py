"""What `serve` tells its user: how to call the lab, and a link to each new trace."""

import shlex
import sys
from pathlib import Path

from neutron_perf.lab import Jaeger, Lab, identity
from neutron_perf.lab.settings import OVN, SIMULATED
from neutron_perf.traces import headers
from neutron_perf.traces.trace_reader import read_traces


def instructions(lab: Lab, jaeger: Jaeger | None, rally_command: Path | None) -> str:
    traces = shlex.quote(str(lab.trace_folder))
    plugin = lab.settings.plugin
    ask = f" -H '{headers.TRACE_REQUEST}: {headers.TRACE_REQUEST_VALUE}'" if plugin else ""
    simulated = lab.settings.backend == SIMULATED
    load = [
        "Load it with Rally:",
        f"  {shlex.quote(str(rally_command))} task start samples/rally-neutron.yaml",
        "",
    ]
    look = [
        "See where the time went:",
        f"  neutron-perf top {shlex.quote(str(lab.counters_folder))}",
        f"  neutron-perf explain {traces}",
        *([f"  {jaeger.url}"] if jaeger else []),
    ]
    lines = [
        f"Neutron {lab.description.neutron_label} is ready at {lab.url}",
        *([f"Other projects own {lab.cloud.ports:,} ports in it."] if lab.settings.fill else []),
        *([f"Keystone is at {lab.keystone.url}"] if lab.keystone else []),
        "",
        "Call it as admin, or as a project member:",
        f"  export OS_CLIENT_CONFIG_FILE={shlex.quote(str(lab.clouds_file))}",
        "  openstack --os-cloud lab-admin network agent list",
        "  openstack --os-cloud lab-member network create demo",
        f"  {_curl(lab)}{ask} {lab.url}/v2.0/ports",
        "",
        "Have the simulated Open vSwitch agent plug a port:"
        if simulated
        else "Have the simulated Nova plug a port:",
        f"  openstack --os-cloud lab-admin port set --host {lab.agent.host} "
        "--device-owner compute:nova PORT",
        "",
        *([] if simulated else _backend_lines(lab)),
        *(load if rally_command else []),
        *(look if plugin else ["neutron-perf is not loaded, so nothing is counted or traced."]),
        "",
        f"Configuration and logs are in {lab.folder}.",
    ]
    if plugin and not lab.settings.trace_folder and not lab.settings.folder:
        lines.append("The traces are removed at the end; --traces DIR keeps them.")
    if plugin and not lab.settings.counters and not lab.settings.folder:
        lines.append("The counters are removed at the end; --counters DIR keeps them.")
    return "\n".join([*lines, "Ctrl-C stops it."])


def _curl(lab: Lab) -> str:
    """A real token goes through a pipe, since every user can read a command line."""
    if lab.keystone:
        token = "$(openstack --os-cloud lab-admin token issue -f value -c id)"
    elif identity.is_private(lab.settings):
        file = shlex.quote(str(lab.folder / identity.SECRET_FILE))
        token = identity.with_secret("member", f"$(cat {file})")
    else:
        return "curl -i -H 'X-Auth-Token: member'"
    return f'echo "X-Auth-Token: {token}" | curl -i -H @-'


def _backend_lines(lab: Lab) -> list[str]:
    described, folder = lab.description, shlex.quote(str(lab.switch_folder))
    return [
        f"Look into {described.backend_version}:",
        f"  export OVS_RUNDIR={folder} OVN_RUNDIR={folder}",
        "  ovn-nbctl show" if lab.settings.backend == OVN else "  ovs-vsctl show",
        *([f"  {described.backend_note}"] if described.backend_note else []),
        "",
    ]


class TraceLinks:
    """Prints a link into Jaeger for each trace that reaches the folder from now on."""

    def __init__(self, folder: Path, jaeger: Jaeger) -> None:
        self._folder = folder
        self._jaeger = jaeger
        self._seen = set(folder.glob("*.json"))

    def print_new(self) -> None:
        files = set(self._folder.glob("*.json"))
        new, self._seen = files - self._seen, files
        for trace in read_traces(new, on_problem=lambda problem: print(problem, file=sys.stderr)):
            # A trace comes in parts, and the part with its first span names it.
            for span in trace.roots:
                if span.parent_id is None:
                    print(f"{self._jaeger.link(trace.trace_id)}  {span.name}", flush=True)
