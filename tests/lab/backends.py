"""What the tests of the real backends share."""

import os
import shutil
import subprocess

import pytest

from neutron_perf.basics.errors import UserError
from neutron_perf.explaining.facts.provisioning import port_events, timelines
from neutron_perf.lab.checks import choose_backend
from neutron_perf.lab.process import daemons
from neutron_perf.traces.trace_reader import read_traces
from tests.lab.traces import eventually


def skip_unless_it_can_run(settings):
    try:
        choose_backend(settings)
    except UserError as error:
        pytest.skip(str(error))


def tool(lab, program, *arguments, timeout=60):
    """Runs it as `serve` tells a user to."""
    folders = dict.fromkeys(("OVS_RUNDIR", "OVN_RUNDIR"), str(lab.switch_folder))
    command = [shutil.which(program, path=daemons.search_path()), *arguments]
    environment = os.environ | folders
    return subprocess.check_output(command, env=environment, text=True, timeout=timeout).strip()


def plugged_ports(lab):
    return tool(lab, "ovs-vsctl", "--bare", "--columns=external_ids", "list", "Interface")


def nova_events(lab, port_id):
    return [event["name"] for event in lab.nova_events() if event["tag"] == port_id]


def all_traces(lab):
    return read_traces(lab.trace_folder.glob("*.json"))


def timeline_of(lab, port_id, *milestones):
    """Once it has these. The files' parts are read one by one, as a run reads them."""
    events, seen = [], set()

    def find():
        for file in set(lab.trace_folder.glob("*.json")) - seen:
            seen.add(file)
            events.extend(event for part in read_traces([file]) for event in port_events(part))
        found = (each for each in timelines(events) if each.port_id == port_id)
        return next((each for each in found if set(milestones) <= set(each.events)), None)

    return eventually(find, seconds=120)
