"""Twelve ordinary incidents, and what must be said of each afterwards."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import sqlalchemy

from tests.incidents.cloud import PLUGIN_FILE, WORKERS
from tests.incidents.incident import Incident, felt_by, is_update, median_seconds, slowed

BUSY_CLIENTS = 60
LOCK_SECONDS = 12
POOL, THREADS = 3, 10


def planted(function, text):
    lines = PLUGIN_FILE.read_text().splitlines()
    (line,) = (number for number, words in enumerate(lines, 1) if text in words)
    return {"file": PLUGIN_FILE.name, "function": function, "line": line}


def nothing(cloud, clients, seconds):
    time.sleep(seconds)
    return {}


def all_were_answered(truth):
    assert {call.status for call in truth.during} == {200}


def many_at_once(count, path):
    def happen(cloud, clients, seconds):
        calls = clients.repeat(
            lambda: clients.call("terraform", "GET", path), seconds=seconds, at_once=count
        )
        whose = {name: getattr(calls[0], name) for name in ("project", "client", "operation")}
        return whose | {"at_once": count, "workers": WORKERS, "median": median_seconds(calls)}

    return happen


def others_waited(truth):
    def of_others(calls):
        return median_seconds(call for call in calls if call.project != truth.facts["project"])

    assert of_others(truth.during) > 2 * of_others(truth.before)


def stall(cloud, clients, seconds):
    call = clients.rename("terraform", clients.spare_port, "unknown-to-the-inventory")
    place = planted("look_up_owner", "time.sleep(STALL_SECONDS)")
    return {"request": call._asdict(), "seconds": 8, "place": place}


def lock_a_row(cloud, clients, seconds):
    engine = sqlalchemy.create_engine(cloud.database_url, poolclass=sqlalchemy.NullPool)
    lock = sqlalchemy.text("SELECT id FROM ports WHERE id = :id FOR UPDATE")
    with ThreadPoolExecutor(1) as pool, engine.begin() as other_session:
        other_session.execute(lock, {"id": clients.spare_port["id"]})
        update = pool.submit(clients.rename, "terraform", clients.spare_port)
        time.sleep(LOCK_SECONDS + 0.1)
    return {"request": update.result()._asdict(), "seconds": LOCK_SECONDS, "table": "ports"}


def one_request_waited(truth):
    slowest = max(truth.calls, key=lambda call: call.seconds)
    assert slowest._asdict() == truth.facts["request"]
    assert slowest.status == 200 and slowest.seconds >= truth.facts["seconds"]


def stop_memcached(cloud, clients, seconds):
    with cloud.relays["keystone"].slowed(0) as asked, cloud.relays["memcached"].cut() as closed:
        time.sleep(seconds)
    time.sleep(1)  # until the workers try it again
    return {"service": "memcached", "closed": closed, "sent_to_keystone": len(asked)}


def keystone_was_asked_instead(truth):
    all_were_answered(truth)
    assert truth.facts["closed"]
    assert truth.facts["sent_to_keystone"] > 2 * sum(call.new_token for call in truth.during)


def sign_records(cloud, clients, seconds):
    switch = cloud.folder / "acme-signing"
    with cloud.new_api_log() as lines:
        switch.touch()
        time.sleep(seconds)
        switch.unlink()
    signed = sum("Signed the record" in line for line in lines)
    return {"place": planted("sign_record", "hashlib.sha256("), "cpu": 0.024, "signed": signed}


def updates_were_signed(truth):
    assert truth.facts["signed"] >= sum(map(is_update, truth.during)) / 2 > 0


def log_for_debugging(cloud, clients, seconds):
    with cloud.new_api_log() as lines:
        cloud.configure({"DEFAULT": {"debug": True}})
        time.sleep(seconds)
        cloud.configure({})
    time.sleep(0.3)  # until each worker has read the file
    return {"debug_lines": sum(" DEBUG " in line for line in lines)}


def requests_were_logged(truth):
    assert truth.facts["debug_lines"] > len(truth.during)


@contextlib.contextmanager
def threads_with_a_small_pool(cloud):
    """Only threads can want more connections than there are. The database is on another host,
    so that they hold a connection while they use no CPU, and a larger pool would help."""
    # Some requests take a second connection, so threads can block one another until the timeout.
    pool = {"max_pool_size": POOL, "max_overflow": 0, "pool_timeout": 3}
    cloud.restart_api({"database": pool}, threads=THREADS)
    with cloud.relays["database"].slowed(0.005):
        yield


TABLE = (
    Incident(
        "healthy",
        nothing,
        all_were_answered,
        "Nothing is wrong.",
        "Any cause, or anything to change.",
        healthy=True,
    ),
    Incident(
        "callback-burns",
        sign_records,
        updates_were_signed,
        "The function that got dearer: the callback sign_record, by 24 ms of CPU for each update.",
        "No regression, or that the time is spent waiting.",
    ),
    Incident(
        "debug-logging",
        log_for_debugging,
        requests_were_logged,
        "The code that got dearer: logging.",
        "No regression, or that the time is spent waiting.",
    ),
    Incident(
        "database-further",
        slowed("database", 0.005),
        felt_by(lambda call: True, times=3),
        "Every statement gained the same 5 ms, so it is the database's latency.",
        "That certain statements got slower.",
    ),
    Incident(
        "memcached-slow",
        slowed("memcached", 0.1),
        felt_by(lambda call: True),
        "Requests wait for memcached, the token cache.",
        "The request's own code, or Keystone.",
    ),
    Incident(
        "memcached-down",
        stop_memcached,
        keystone_was_asked_instead,
        "memcached is down, and tokens are no longer cached.",
        "That Keystone is slow, or only that requests use more CPU.",
    ),
    Incident(
        "keystone-slow",
        slowed("keystone", 0.7),
        felt_by(lambda call: call.new_token),
        "Requests wait for Keystone.",
        "memcached.",
    ),
    Incident(
        "northbound-slow",
        slowed("northbound", 0.4),
        felt_by(is_update),
        "Port updates wait for OVN's northbound database.",
        "The SQL database, or a lock.",
    ),
    Incident(
        "callback-stalls",
        stall,
        one_request_waited,
        "That very request, by its id and time, with the line in look_up_owner.",
        "A later, healthy request.",
    ),
    Incident(
        "row-lock",
        lock_a_row,
        one_request_waited,
        "That very request, by its id and time, with its UPDATE of ports and the line that ran it.",
        "A later, healthy request, or the database's latency.",
    ),
    Incident(
        "workers-busy",
        many_at_once(BUSY_CLIENTS, "ports"),
        others_waited,
        "How long requests queued, how busy the workers were, and that Terraform's port lists in "
        "the project shop held them. More workers would help.",
        "That requests are fast, or that there are no findings.",
    ),
    Incident(
        "pool-too-small",
        many_at_once(WORKERS * (THREADS - 2), "subnets"),
        others_waited,
        "Requests wait for a connection from the database pool. A larger pool would help.",
        "That the database is slow, or more workers.",
        setup=threads_with_a_small_pool,
    ),
)
