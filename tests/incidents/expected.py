"""The cause that the verdict must name for each incident, from the truth about it."""

from typing import NamedTuple

from tests.incidents.table import THREADS


class Expected(NamedTuple):
    kind: str
    subject: str  # a part of the cause's subject
    says: tuple = ()  # each is somewhere in the cause's JSON

    def matches(self, cause):
        return cause["kind"] == self.kind and self.subject in cause["subject"]


def stalled(truth, *says):
    return Expected("stalled-request", truth.facts["request"]["request_id"], says)


def whose(kind, truth, *says):
    return Expected(kind, truth.facts["operation"], (truth.facts["project"], *says))


def line(truth):
    return "{file}:{line} in {function}".format(**truth.facts["place"])


EXPECTED = {
    "callback-burns": lambda truth: Expected("dearer-code", truth.facts["place"]["function"]),
    "debug-logging": lambda _: Expected("debug-logging", "logging"),
    "database-further": lambda _: Expected("database-latency", "database"),
    "memcached-slow": lambda _: Expected("slow-service", "token_cache", ("memcached",)),
    "memcached-down": lambda _: Expected("token-cache-down", "token_cache", ("no longer cached",)),
    "keystone-slow": lambda _: Expected("slow-service", "keystone"),
    "northbound-slow": lambda _: Expected("slow-service", "ovn_northbound"),
    "callback-stalls": lambda truth: stalled(truth, line(truth)),
    "row-lock": lambda truth: stalled(truth, "UPDATE ports", "row lock", '"line": "neutron'),
    "workers-busy": lambda truth: Expected(
        "busy-workers",
        truth.facts["operation"],
        (truth.facts["project"], "erraform", "Calls queued for", "of the time in use"),
    ),
    "broker-slow": lambda _: Expected("slow-service", "broker"),
    "poller": lambda truth: whose("heavy-caller", truth),
    "refused-retries": lambda truth: whose("refused-calls", truth, "4xx"),
    "nova-slow": lambda _: Expected("slow-service", "nova"),
    "cpu-starved": lambda _: Expected("starved-cpu", "core"),
    "database-down": lambda _: Expected("failing-service", "database"),
    "pool-too-small": lambda _: Expected("small-pool", "pool", (f"max_pool_size = {THREADS}",)),
}
