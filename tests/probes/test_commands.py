"""External commands are spans that name the program alone, and explain finds their loop."""

import pytest

from neutron_perf.explaining.explanation import explain
from neutron_perf.probes.process.commands import program_of
from neutron_perf.traces import tags as tag
from neutron_perf.traces.formats import jaeger_writer
from tests.probes.traces import assert_well_formed, trace_of

pytestmark = pytest.mark.releases

SECRET = "/keys/hunter2"


def per_item(trace):
    return [found for found in explain([trace]).findings if found.kind == "n-plus-one"]


@pytest.mark.parametrize("route", ["plain", "ip_lib", "daemon", "privsep", "oslo", "shell"])
def test_a_command_for_each_item_is_found_at_its_loop(witnessed_lab, admin, do, route):
    assert do(f"commands {route} 6 {SECRET}").ok
    trace = trace_of(witnessed_lab, admin.trace_id)
    assert_well_formed(trace)
    program = "sh" if route == "shell" else "echo"
    commands = [span for span in trace.spans if span.layer == tag.Layer.COMMAND]
    assert [span.tags[tag.PROGRAM] for span in commands] == [program] * 6
    assert b"hunter2" not in jaeger_writer.dumps(trace)

    (found,) = [each for each in per_item(trace) if each.subject == f"exec {program}"]
    assert (found.where.file, found.where.function) == ("tests/probes/commands.py", "run_each")
    assert found.where.line == found.loop.line + 1
    assert found.evidence["repeats"] == 6
    assert "one command" in found.suggestion


def test_a_few_commands_are_no_finding(witnessed_lab, admin, do):
    assert do("commands plain 2 word").ok
    trace = trace_of(witnessed_lab, admin.trace_id, "exec echo")
    assert "exec echo" not in [found.subject for found in per_item(trace)]


@pytest.mark.parametrize(
    ("command", "program"),
    [
        (["/usr/bin/ovs-ofctl", "add-flows", "br-int"], "ovs-ofctl"),
        (["ip", "link", "show"], "ip"),
        (["ip", "netns", "exec", "qrouter-1", "iptables-save"], "iptables-save"),
        (["ip", "netns", "exec", "qdhcp-1", "env", "TAG=a b", "dnsmasq", "--a=b"], "dnsmasq"),
        (["ip", "netns", "exec", "qrouter-1"], None),
        (["env", "-u", "NAME", "true"], None),
        (["/run/check-0c9d2a6e-51b7-4c0e.sh"], None),
        (["cat /keys/hunter2"], None),
        ([""], None),
        ([], None),
    ],
)
def test_only_the_program_is_told(command, program):
    assert program_of(command) == program
