"""Timing collections lets other threads run in the middle of one."""

import ast
import gc

from oslo_policy import policy

from neutron_perf.probes import catalog


def test_a_policy_check_survives_another_that_runs_during_a_collection():
    catalog.install(["runtime"])
    check, mine = policy.Rules.from_dict({"own": "user:%(user)s"})["own"], {"user": "me"}
    thresholds, countdown = gc.get_threshold(), [0]

    def as_another_thread(phase, info):
        countdown[0] -= 1
        if not countdown[0]:
            ast.parse("user")

    gc.callbacks.append(as_another_thread)
    gc.set_threshold(1)
    try:
        for countdown[0] in range(1, 30):
            assert check(mine, mine, None)
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(as_another_thread)
