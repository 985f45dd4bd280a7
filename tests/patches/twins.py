"""Two labs that get the same requests, and must do the same with each."""

import collections
import contextlib
import json
import re
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from neutron_perf.lab import AgentError
from neutron_perf.lab.services import database
from neutron_perf.trial.canonical import TIME
from neutron_perf.trial.differences import differences, stories
from neutron_perf.trial.tables import RULE_TEMPLATES
from tests.lab.client import Api, collection
from tests.lab.traces import eventually
from tests.patches import fallbacks

# What comes before a commit. Neutron repeats these whenever it retries a transaction.
REPEATABLE = {
    *("port.before_update", "port.precommit_update", "update_port_precommit"),
    *("bind_port", "ovs_bridge_name.before_read", "port.abort_update"),
}
# What a race must leave the same, whichever request wins it.
RACED = ("ports", "ml2_port_bindings", "ml2_port_binding_levels", "provisioningblocks", "trunks")


class Fault(NamedTuple):
    """See chunk_faults."""

    port: str
    step: str
    action: str = "error"
    victim: str | None = None  # of a concurrent change, if it is another port


class Twins:
    """The agents are paused, and the caller makes their calls, so nothing runs concurrently."""

    def __init__(self, stock, patched):
        self.labs = stock, patched
        self.host = stock.agent.host
        self.project_id = stock.project_id
        self.seen = collections.Counter()
        self._faults = []
        self._for_nova = {lab: [] for lab in self.labs}

    def __enter__(self):
        # These rows get random ids with the schema, and MariaDB returns them in that order.
        stock, patched = (lab.database_url for lab in self.labs)
        database.restore(patched, {RULE_TEMPLATES: database.snapshot(stock)[RULE_TEMPLATES]})
        for lab in self.labs:
            lab.agent.pause()
            lab.agent.register("L3 agent")
            (lab.folder / "journal").touch()
        return self

    def __exit__(self, failure, *details):
        for lab in self.labs:
            (lab.folder / "journal").unlink()
            lab.agent.resume()
        for lab, queued in () if failure else self._for_nova.items():
            eventually(lambda lab=lab, queued=queued: nova_got(lab, queued))

    @contextlib.contextmanager
    def planted(self, name, *lines):
        """Write one of the files that chunk_faults reads, in both labs."""
        for lab in self.labs:
            (lab.folder / name).write_text("".join(f"{json.dumps(line)}\n" for line in lines))
        try:
            yield
        finally:
            for lab in self.labs:
                (lab.folder / name).unlink()

    @contextlib.contextmanager
    def faults(self, *faults):
        """Each must come about, in both labs."""
        self._faults = faults
        with self.planted("fired"), self.planted("faults", *faults):
            yield
            for lab in self.labs:
                fired = map(json.loads, (lab.folder / "fired").read_text().splitlines())
                assert {Fault(*each) for each in fired} == set(faults)
        self._faults = []

    def request(self, token, method, path, body=None):
        """The answer, or None after a refusal."""

        def send(lab):
            response = Api(lab, token).request(method, path, body)
            answer = response.json() if response.content else None
            for port in answer.get("ports", ()) if method == "GET" and answer else ():
                # In a list, stock's order of these follows the database's plan.
                port.get("extra_dhcp_opts", []).sort(key=lambda option: option["opt_name"])
            return response.status_code, answer

        status, answer = self._both(send, f"{token}: {method} {path} {body}")
        self.seen[token, status] += 1
        return (answer or {}) if status < 300 else None

    def create(self, kind, token="admin", **fields):
        answer = self.request(token, "POST", collection(kind), {kind: fields})
        assert answer, f"cannot create the {kind} {fields}"
        return answer[kind]

    def call(self, method, replays=False, **arguments):
        """A call may take its ports in chunks, so each port's story is compared on its own.

        With `replays`, a chunk must fall back to one port at a time, and so its ports' first
        steps may come twice. Without, none may. None allows both.
        """

        def send(lab):
            try:
                return lab.agent.call(method, **arguments).result
            except AgentError as error:
                return str(error).splitlines()[0]

        return self._both(send, f"rpc {method} {arguments}", by_port=True, replays=replays)

    def _both(self, action, title, by_port=False, replays=False):
        with ThreadPoolExecutor() as pool:
            stock, patched = pool.map(lambda lab: observe(lab, action), self.labs)
        warnings = fallbacks.take(self.labs[1])
        assert replays in (None, bool(warnings)), f"after {title}, the fallbacks are {warnings}"
        self.seen["fallback"] += len(warnings)
        for queued, seen in zip(self._for_nova.values(), (stock, patched), strict=True):
            queued += [entry[2] for entry in seen["journal"] if entry[0] == "nova"]
        self.seen.update((kind, name) for kind, name, *_ in stock["journal"])
        self.seen.update(("push", push["resource_type"]) for push in stock["pushes"])
        if by_port:
            self.seen["chunked"] += sum(len(push["resources"]) > 1 for push in patched["pushes"])
            stock, patched = split_by_port(stock), split_by_port(patched)
        if any(fault.victim for fault in self._faults):
            stock, patched = self._after_a_race(stock, patched)
        elif warnings:
            self._allow_for_replays(stock["journal"], patched["journal"])
        compare(stock, patched, title)
        return stock["answer"]

    def _allow_for_replays(self, stock, patched):
        for port, story in stock.items():
            told = patched.get(port, [])
            patched[port] = without_repeats(told, story)
            self.seen["replayed"] += len(patched[port]) < len(told)
        # Stock tells Nova of a change that a deadlock then rolls back. A chunk does not.
        for port, step, action, _ in self._faults:
            if action == "deadlock" and "precommit" in step and (told := stock.get(f"nova {port}")):
                assert told.pop() == told[-1]

    def _after_a_race(self, *both):
        """A chunk may get to the victim before the change, where stock gets there after it."""
        stock, patched = (lab.database_url for lab in self.labs)
        revisions = "standardattributes"
        database.restore(patched, {revisions: database.snapshot(stock)[revisions]})
        return [
            {"answer": seen["answer"]} | {table: seen["database"].get(table) for table in RACED}
            for seen in both
        ]


def nova_got(lab, queued):
    def counted(events):
        return collections.Counter((each["name"], each["tag"]) for each in events)

    return counted(queued) <= counted(lab.nova_events())


def observe(lab, action):
    journal = lab.folder / "journal"
    journal.write_text("")
    lab.agent.record()
    answer = action(lab)
    lab.agent.wait_until_idle()
    tables = dict(database.snapshot(lab.database_url))
    tables.pop("alembic_version", None)  # The series has a migration.
    seen = {
        "answer": answer,
        "journal": [json.loads(line) for line in journal.read_text().splitlines()],
        "pushes": lab.agent.notifications(),
        "database": {name: sorted(map(str, rows)) for name, rows in tables.items() if rows},
    }
    text = json.dumps(seen, default=str).replace(lab.url, "URL")
    seen = json.loads(TIME.sub("TIME", re.sub(r"datetime\.datetime\(.*?\)", "TIME", text)))
    # An agent handles pushes in several threads. The journal has their order.
    seen["pushes"].sort(key=json.dumps)
    return seen


def split_by_port(seen):
    """The order is kept within each port's entries, and among those about a trunk."""
    pushes = [
        push | {"resources": resource} for push in seen["pushes"] for resource in push["resources"]
    ]
    return seen | {"journal": stories(seen["journal"]), "pushes": sorted(pushes, key=json.dumps)}


def without_repeats(told, story):
    """Drop from `told` the repeatable entries that `story` has fewer times."""
    kept, expected = [], list(story)
    for entry in reversed(told):
        if expected and entry == expected[-1]:
            kept.append(expected.pop())
        elif entry[1] not in REPEATABLE or entry not in story:
            kept.append(entry)
    return kept[::-1]


def compare(stock, patched, title):
    assert stock == patched, "\n".join([f"after {title}", *map(str, differences(stock, patched))])
