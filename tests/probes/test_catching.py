"""What is counted, traced unasked and reported when nothing is sampled."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from neutron_perf.counters.model import Usage
from neutron_perf.counters.store.reader import CounterFolder
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import parse_stack, parse_weighed_samples
from neutron_perf.traces.tags import Reason
from tests.lab.client import Api
from tests.probes.test_choosing import traced_operations
from tests.probes.traces import NewTraces, eventually, named

pytestmark = pytest.mark.releases

CREATE = "POST /v2.0/networks"
WITNESS = Path(__file__).with_name("witness.py").read_text().splitlines()


def source_of(frame):
    assert frame.file == "tests/probes/witness.py"
    return WITNESS[frame.line - 1].strip()


def client_named(lab, name, token="admin", traced=False):
    api = Api(lab, token, traced)
    api.headers["User-Agent"] = f"{name}/1.2 keystoneauth1/5.0"
    return api


def counted(lab, table, *part):
    """The rows whose key has all of these, once there are some."""

    def rows():
        found = CounterFolder(lab.counters_folder).totals().tables[table]
        return {key: Usage.from_row(row) for key, row in found.items() if set(part) <= set(key)}

    return eventually(rows)


def test_counts_equal_an_independent_listeners_traced_or_not(witnessed_lab, admin, do):
    port, seen = admin.port_on_new_network(), {}
    witnessed_lab.agent.wait_until_idle()
    name = uuid.uuid4().hex
    for traced, method, path, body in [
        (False, "PUT", f"ports/{port['id']}", {"port": {"name": "secret"}}),
        (False, "GET", f"ports?network_id={port['network_id']}&name=secret", None),
        (True, "GET", "security-groups", None),
        (False, "GET", "routers/none", None),
        (False, "POST", "networks", {"network": {"description": "do:bad_sql text"}}),
    ]:
        response = client_named(witnessed_lab, name, traced=traced).request(method, path, body)
        seen[method, path.partition("?")[0].partition("/")[0]] = response
    eventually(lambda: len(counted(witnessed_lab, "requests", name)) == len(seen))
    for key, usage in counted(witnessed_lab, "requests", name).items():
        method, route = key[0].split()
        response = seen[method, route.split("/")[2]]
        witness = json.loads(response.headers["X-Witness"])
        counts = {"statements": usage.statements, "rows": usage.rows, "objects": usage.objects}
        assert {what: count for what, count in counts.items() if count} == witness
        assert (usage.calls, key[2]) == (1, witnessed_lab.project_id())
        status = response.status_code
        assert (usage.errors, usage.client_errors) == (status == 500, status == 404)
        assert usage.time_us >= max(usage.cpu_us, usage.db_us) >= min(usage.cpu_us, usage.db_us) > 0
    (listed,) = counted(witnessed_lab, "requests", name, "name,network_id").values()
    assert listed.items == 1
    statements = counted(witnessed_lab, "statements", "GET /v2.0/ports", "name,network_id")
    (ports,) = [usage for key, usage in statements.items() if key[0].startswith("SELECT ports by")]
    assert (ports.calls, ports.rows) == (1, 1)
    assert sum(usage.objects for usage in statements.values()) == listed.objects


@pytest.mark.parametrize("kind", ["network", "router"])
def test_items_are_counted_for_core_and_extension_resources(witnessed_lab, kind):
    name = uuid.uuid4().hex
    api = client_named(witnessed_lab, name, f"member:{name}")
    first, *_ = [api.create(kind, name=name)["id"] for _ in range(3)]
    api.update(kind, first, description="changed")
    api.succeed("GET", f"{kind}s?name={name}")
    api.succeed("DELETE", f"{kind}s/{first}")

    def items():
        rows = counted(witnessed_lab, "requests", name).items()
        return {key[0].split()[0]: usage.items for key, usage in rows if key[3] == name}

    eventually(lambda: "DELETE" in items())
    assert items() == {"POST": 3, "PUT": 1, "GET": 3, "DELETE": 0}


def test_a_client_called_other_has_a_row_of_its_own(witnessed_lab):
    client_named(witnessed_lab, "other").succeed("GET", "address-groups")
    assert counted(witnessed_lab, "requests", "GET /v2.0/address-groups", "other/")


def test_handlers_and_tasks_are_counted_and_ids_can_be_left_out(
    witnessed_lab, admin, do, configure
):
    admin.boot(admin.port_on_new_network()["id"])
    configure(resource_ids=False)
    assert client_named(witnessed_lab, "withheld").succeed("GET", "subnetpools?shared=true")
    assert do("tasks", Api(witnessed_lab)).ok
    assert counted(witnessed_lab, "requests", "rpc update_device_list", witnessed_lab.agent.host)
    (task,) = counted(witnessed_lab, "operations", "task Witness.do_tasks.poll_once").values()
    assert (task.rows, task.errors) == (task.calls, 0)
    rows = counted(witnessed_lab, "requests", "GET /v2.0/subnetpools", "shared")
    assert list(rows) == [("GET /v2.0/subnetpools", "shared", "", "")]


def test_only_the_listed_projects_are_sampled(witnessed_lab, configure):
    project = uuid.uuid4()
    configure(sample_rate=1, projects=str(project).upper())
    new = NewTraces(witnessed_lab)
    Api(witnessed_lab, f"member:{project.hex}").succeed("GET", "routers")
    Api(witnessed_lab, "member:another").succeed("GET", "trunks")
    assert traced_operations(witnessed_lab, new) == ["GET /v2.0/routers"]
    (root,) = new.entries("GET /v2.0/routers")
    assert (root.tags[tag.REASON], root.tags[tag.SAMPLE_RATE]) == (Reason.SAMPLED, 1)
    assert root.costs.statements > 0


def test_a_costly_request_is_kept_within_the_budget(witnessed_lab, configure, do):
    configure(auto_traces_per_minute=2, include=CREATE)
    project = uuid.uuid4().hex
    new, costly = NewTraces(witnessed_lab), Api(witnessed_lab, f"member:{project}")
    for _ in range(3):
        assert do("refuse many 300", costly).status_code == 400
    assert traced_operations(witnessed_lab, new) == [CREATE] * 2
    for root in new.entries(CREATE):
        assert root.tags[tag.REASON] == Reason.AUTO
        assert root.tags[tag.PROJECT_ID] == project
        assert root.costs.statements > 300
        assert (root.tags[tag.HTTP_STATUS], tag.ERROR in root.tags) == (400, False)


@pytest.mark.parametrize(
    ("action", "traced", "line"),
    [
        ("sleep", False, "time.sleep(float(seconds))"),
        ("burn", False, "burn(float(seconds))"),
        ("sleep", True, "time.sleep(float(seconds))"),
    ],
)
def test_an_overdue_request_is_reported_with_its_line(
    witnessed_lab, configure, do, action, traced, line
):
    configure(partial_after_seconds=1.5)
    new = NewTraces(witnessed_lab)
    with ThreadPoolExecutor() as pool:
        seconds = 3 if action == "sleep" else 2
        running = pool.submit(do, f"refuse {action} {seconds}", Api(witnessed_lab, traced=traced))
        witness = json.loads(running.result().headers["X-Witness"])
    eventually(lambda: any(tag.PARTIAL not in root.tags for root in new.entries(CREATE)))
    (final,) = new.entries(CREATE)
    (early,) = [root for root in new.parts() if root.name == CREATE and tag.PARTIAL in root.tags]
    assert early.span_id == final.span_id
    assert early.tags[tag.REASON] == (Reason.ASKED if traced else Reason.OVERDUE)
    assert (tag.BRIEF_US in early.tags) != traced
    assert 0 < early.costs.statements <= final.costs.statements == witness["statements"]
    assert 0 < early.costs.cpu_us <= final.costs.cpu_us
    *_, frames = parse_weighed_samples(early.tags[tag.STACK_SAMPLES])[0]
    assert line in [source_of(frame) for frame in frames[:2]]


@pytest.mark.parametrize("traced", [False, True])
def test_a_jump_in_memory_is_tied_to_its_request_and_line(witnessed_lab, do, traced):
    name, new = uuid.uuid4().hex, NewTraces(witnessed_lab)
    do("refuse", Api(witnessed_lab))  # Neutron may refuse one of two first requests at once.
    with ThreadPoolExecutor() as pool:
        bystander = pool.submit(do, "refuse sleep 2", client_named(witnessed_lab, f"by{name}"))
        do("refuse hoard 200", client_named(witnessed_lab, name, traced=traced))
        bystander.result()
    (root,) = eventually(lambda: new.entries(CREATE))
    assert 150 < root.tags[tag.MEMORY_GROWTH] / 2**20 < 250
    # On a busy machine the looks prove only the loop, and the finding says that it may be either.
    place = parse_stack(root.tags[tag.MEMORY_STACK])[0]
    assert place.function == "do_hoard"
    assert source_of(place).startswith(("hoard.append(", "for _ in range("))
    if traced:
        spans = named(new.all()[0].spans, "callback Witness.act")
        assert root.tags[tag.MEMORY_SPAN] == spans[0].span_id
    (usage,) = counted(witnessed_lab, "clients", name).values()
    assert usage.memory_bytes == root.tags[tag.MEMORY_GROWTH]
    (innocent,) = counted(witnessed_lab, "clients", f"by{name}").values()
    assert innocent.memory_bytes < 10 * 2**20
