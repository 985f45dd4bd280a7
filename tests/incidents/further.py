"""Seven more incidents. They were held out until the verdict had been scored on them once."""

import contextlib
import os
import sys
import time

import psutil

from tests.incidents.incident import Incident, felt_by, is_update, median_seconds, slowed
from tests.incidents.table import all_were_answered

SPIN = "import time\nend = time.monotonic() + {}\nwhile time.monotonic() < end: pass"


def whose(calls):
    names = {name: getattr(calls[0], name) for name in ("project", "client", "operation")}
    return names | {"calls": len(calls), "statuses": sorted({call.status for call in calls})}


def twice_the_load(cloud, clients, seconds):
    """Reads only, so that the workers still have time to spare."""
    path = f"networks/{clients.spare_port['network_id']}"
    read = lambda: clients.call("terraform", "GET", path)  # noqa: E731
    return whose(clients.repeat(read, seconds=seconds, pause=0.1))


def more_were_answered(truth):
    all_were_answered(truth)
    assert truth.facts["calls"] >= 5


def poll(cloud, clients, seconds):
    return whose(
        clients.repeat(
            lambda: clients.call("terraform", "GET", "ports"), seconds=seconds, at_once=2
        )
    )


def retry_a_conflict(cloud, clients, seconds):
    taken = clients.server_ports[0]
    port = {"port": {name: taken[name] for name in ("network_id", "fixed_ips")}}
    return whose(
        clients.repeat(lambda: clients.call("script", "POST", "ports", port), seconds=seconds)
    )


def each_was_refused(truth):
    assert truth.facts["statuses"] == [409] and truth.facts["calls"] >= 3


def slow_nova(cloud, clients, seconds):
    with cloud.relays["nova"].slowed(seconds) as held:
        time.sleep(2.5)  # a batch leaves every two seconds
        known = len(cloud.nova_events())
        time.sleep(seconds - 2.5)
        arrived = len(cloud.nova_events()) - known
    time.sleep(max(held[-1] + seconds - time.time(), 0) if held else 0)
    return {"service": "nova", "delay": seconds, "held_back": held, "arrived": arrived}


def nova_heard_nothing(truth):
    all_were_answered(truth)
    assert truth.facts["held_back"] and not truth.facts["arrived"]


def restart_database(cloud, clients, seconds):
    with cloud.relays["database"].cut() as closed:
        time.sleep(seconds - 1.5)
    return {"service": "database", "closed": closed}


def calls_failed_or_hung(truth):
    assert truth.facts["closed"]
    assert any(call.status >= 500 or call.seconds > 2 for call in truth.during)


def starve(cloud, clients, seconds):
    """The workers share one core with programs that want all of it."""
    workers = [psutil.Process(pid) for pid in cloud.pids["api"][1:]]
    cores = os.sched_getaffinity(0)

    def pin(processes, allowed):
        for process in processes:
            for thread in process.threads():
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setaffinity(thread.id, allowed)

    command = [sys.executable, "-c", SPIN.format(seconds)]
    neighbours = [psutil.Popen(command, start_new_session=True) for _ in range(3)]
    pin([*workers, *neighbours], {min(cores)})
    for neighbour in neighbours:
        neighbour.wait()
    pin(workers, cores)
    return {"neighbours": len(neighbours)}


def all_were_slower(truth):
    assert median_seconds(truth.during) > 1.5 * median_seconds(truth.before)


FURTHER = (
    Incident(
        "healthy-burst",
        twice_the_load,
        more_were_answered,
        "Nothing is wrong: there were more calls, and they were as fast as ever.",
        "Anything to change.",
        healthy=True,
    ),
    Incident(
        "broker-slow",
        slowed("broker", 0.15),
        felt_by(is_update),
        "Updates wait for the message broker, to which they send notifications.",
        "The request's own code, or the database.",
    ),
    Incident(
        "poller",
        poll,
        more_were_answered,
        "Terraform in the project shop lists ports without pause, and takes most of the workers.",
        "That a service is slow.",
    ),
    Incident(
        "refused-retries",
        retry_a_conflict,
        each_was_refused,
        "A script in the project demo repeats a port create that is refused each time.",
        "That nothing is wrong, or that the server fails.",
    ),
    Incident(
        "nova-slow",
        slow_nova,
        nova_heard_nothing,
        "Nova is slow to take Neutron's events. The API is not affected.",
        "That nothing is wrong, or Keystone.",
    ),
    Incident(
        "cpu-starved",
        starve,
        all_were_slower,
        "The workers wait for a CPU, since other programs use the host's.",
        "That code got dearer, that a service is slow, or more workers.",
    ),
    Incident(
        "database-down",
        restart_database,
        calls_failed_or_hung,
        "The database could not be reached.",
        "A pool that is too small, or more workers.",
    ),
)
