"""Causes that lie in another function, request or process, on real Neutron."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import sqlalchemy

from neutron_perf.explaining.explanation import explain
from tests.explaining.test_real_neutron import Examiner
from tests.lab.traces import eventually, whole_trace

STUCK = sqlalchemy.text(
    "SELECT count(*) FROM information_schema.processlist "
    "WHERE db = database() AND info LIKE 'UPDATE%' AND time >= 1"
)


@pytest.mark.slow
def test_a_new_rule_blames_the_check_for_duplicates(clean_lab):
    examiner = Examiner(clean_lab)
    group = examiner.client.create("security-groups", name="web")["id"]
    rule = {"security_group_id": group, "direction": "ingress", "protocol": "tcp"}
    *rules, last = ({**rule, "port_range_min": n, "port_range_max": n} for n in range(1, 81))
    examiner.client.create_many("security-group-rules", rules)
    answer = examiner.trace("POST", "security-group-rules", {"security_group_rule": last})
    [found] = [each for each in examiner.findings(answer.trace_id) if each.kind == "over-fetch"]
    assert (found.where.function, found.declaration) == ("_check_for_duplicate_rules", None)


@pytest.mark.slow
def test_a_wait_for_a_row_lock_names_its_holder(real_lab):
    """The test locks the port. That stops one update, which has locked the port's revision."""
    examiner = Examiner(real_lab)
    port = examiner.client.create("ports", network_id=examiner.networks(1)[0])["id"]

    def update(**fields):
        return Examiner(real_lab).trace("PUT", f"ports/{port}", {"port": fields}).trace_id

    engine = sqlalchemy.create_engine(real_lab.database_url, poolclass=sqlalchemy.NullPool)
    with ThreadPoolExecutor() as pool, engine.connect() as database:
        database.exec_driver_sql("SELECT id FROM ports WHERE id = %s FOR UPDATE", (port,))
        first = pool.submit(update, name="a", description="a")
        eventually(lambda: database.scalar(STUCK) == 1)
        second = pool.submit(update, description="b")
        eventually(lambda: database.scalar(STUCK) == 2)
    found = examiner.findings(first.result(), second.result(), without=())
    holder, victim = (each for each in found if each.kind == "lock-wait")
    assert (holder.trace_id, holder.subject) == (first.result(), "UPDATE ports")
    assert "holder_trace_id" not in holder.evidence
    assert victim.evidence["holder_trace_id"] == holder.trace_id
    assert victim.subject == victim.evidence["holder_statement"] == "UPDATE standardattributes"
    assert "CONTEXT_WRITER" in examiner.source(victim.also[1])
    blamed = {each.subject for each in found if each.kind == "slow-statement"}
    assert not blamed & {holder.subject, victim.subject}


@pytest.mark.slow
def test_agents_that_call_back_after_a_push_are_one_cost(real_lab):
    examiner = Examiner(real_lab)
    [network] = examiner.networks(1)
    command = [sys.executable, "-m", "tests.explaining.agents", "4"]
    command += ["--config-file", *real_lab.config_files]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes) as agents:
        try:
            assert agents.stdout.readline() == b"ready\n"
            change = {"network": {"mtu": 1400}}
            trace_id = examiner.trace("PUT", f"networks/{network}", change).trace_id

            def answered():
                trace = whole_trace(real_lab, trace_id)
                names = [span.name for span in trace.spans]
                counts = map(names.count, ("rpc network_update", "rpc get_network_details"))
                return trace if set(counts) == {4} else None

            trace = eventually(answered)
        finally:
            agents.kill()
    [found] = [each for each in explain([trace]).findings if each.kind == "fan-out"]
    assert (found.operation, found.where.function) == ("PUT /v2.0/networks/{id}", "update_network")
    assert (found.evidence["receivers"], found.evidence["handler"]) == (
        4,
        "rpc get_network_details",
    )
    callbacks = [span for span in trace.spans if span.name == "rpc get_network_details"]
    assert found.evidence["statements"] == sum(span.costs.statements for span in callbacks)
