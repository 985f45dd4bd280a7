import pytest

from neutron_perf.results.model import Result, Sample
from neutron_perf.workloads.ovsdb_ports.conclusions import conclude
from neutron_perf.workloads.ovsdb_ports.report import report


def steps(operation, sizes, seconds):
    return [Sample(operation=operation, size=n, seconds=seconds(n)) for n in sizes]


def study(*samples):
    return conclude(
        Result(workload="ovsdb-ports", parameters={"sizes": [10, 100]}, samples=[*samples])
    )


def words(result):
    [card] = next(s.blocks for s in report(result).sections if s.anchor == "effects")
    return card.blocks[0].text


def totals(result, operation):
    return {s.size: s.seconds for s in result.samples if s.operation == operation}


def test_a_growing_step_makes_a_quadratic_total_and_a_level_one_a_linear():
    up, down = range(1, 101), range(100, 0, -1)
    result = study(
        *steps("ovs-vsctl: add one port", up, lambda n: 0.01 + 0.001 * n),
        *steps("ovs-vsctl: delete one port", down, lambda n: 0.002 * n),
        *steps("ovsdbapp: add one port", up, lambda n: 0.004),
        *steps("ovsdbapp: delete one port", down, lambda n: 0.001),
    )
    assert totals(result, "ovs-vsctl: add N ports") == {10: 0.155, 100: 6.05}
    assert totals(result, "ovs-vsctl: add and delete N ports") == {10: 0.265, 100: 16.15}
    command = result.fit("ovs-vsctl: add and delete N ports", "seconds")
    assert (command.shape, command.at(100)) == ("quadratic", pytest.approx(16.15))
    assert result.fit("ovsdbapp: add and delete N ports", "seconds").shape == "linear"
    assert "16.1 s with `ovs-vsctl`, 500 ms over one ovsdbapp connection (0.03" in words(result)
    assert "1,000 µs slower" in words(result)


def test_a_run_that_stopped_while_deleting_claims_no_total_for_that():
    result = study(
        *steps("ovs-vsctl: add one port", range(1, 101), lambda n: 0.01),
        *steps("ovs-vsctl: delete one port", range(100, 50, -1), lambda n: 0.01),
    )
    assert totals(result, "ovs-vsctl: add N ports") == {10: 0.1, 100: 1.0}
    assert totals(result, "ovs-vsctl: add and delete N ports") == {}
    assert "deleting" not in words(result)
