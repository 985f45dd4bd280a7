"""The series needs no change on compute hosts, and does no harm if it is applied there."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.patches.shipped import PATCHES, STOCK

AGENT_CODE = re.compile(r"^neutron/(?!tests/)(.*/)?(agent/|agent\.py|cmd/|privileged/)")
VERSION_CHANGE = re.compile(r"^-.*(VERSION = |Target\(version=)", re.MULTILINE)
CAP = 3
CALLS = ("update_subport_bindings", "update_trunk_status", "update_device_list")


def test_no_patch_changes_agent_code_or_a_version_on_the_wire():
    for patch in PATCHES:
        for file, diff in patch.diffs:
            assert not AGENT_CODE.match(str(file)), patch.name
            assert not VERSION_CHANGE.search(diff), patch.name


def waits_after_sigterm(folder):
    script = Path(__file__).with_name("stopping_agent.py")
    environment = os.environ | {"PYTHONPATH": str(folder)}
    command = [sys.executable, "-P", script, str(CAP)]
    return json.loads(subprocess.check_output(command, env=environment, timeout=300))


def test_calls_honour_the_cap_that_sigterm_puts_on_timeouts(patched_lab):
    stock = waits_after_sigterm(STOCK)
    assert stock == dict.fromkeys(CALLS, CAP)
    assert waits_after_sigterm(patched_lab.neutron_folder) == stock
