"""The copy of the merge base does not outlive `check`."""

import os
import signal
import subprocess
import sys

KILLED = """
import os, signal
from neutron_perf.lab import LabSettings
from neutron_perf.trial import change, merge_base

def copy(base, taken_back, folder):
    folder.mkdir()
    os.kill(os.getpid(), signal.SIGKILL)

change.apply = copy
merge_base.baselines(LabSettings(), None, "", []).__enter__()
"""


def test_a_killed_check_leaves_no_copy(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    # The keeper shares stderr, so this waits for it too.
    done = subprocess.run([sys.executable, "-c", KILLED], env=environment, stderr=subprocess.PIPE)
    assert done.returncode == -signal.SIGKILL, done.stderr
    assert not list(tmp_path.iterdir())
