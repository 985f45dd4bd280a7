"""What a span waits for, as an operator would name it, and what may shorten the wait."""

from neutron_perf.explaining.facts.folding import Node
from neutron_perf.traces.tags import Layer

_SLOW_SERVICE = "Look at that service's load and at the network to it."
_OVSDB = "Look at the OVSDB server's load, and send fewer, larger transactions."
_CONNECTION = (
    "A worker has one thread for each OVSDB database, and it was busy with other transactions or "
    "with updates. `neutron-perf top` shows which."
)

# By the last words of a span's name.
_SERVICES = {
    "token cache": ("the token cache, memcached", "Look at each of the memcached_servers."),
    "identity": ("Keystone", "Look at Keystone's load, and see that tokens are cached."),
    "compute": ("Nova", _SLOW_SERVICE),
    "placement": ("Placement", _SLOW_SERVICE),
    "dns": ("Designate", _SLOW_SERVICE),
    "baremetal": ("Ironic", _SLOW_SERVICE),
    "HTTP": ("another service", _SLOW_SERVICE),
    "OVN_Northbound": ("OVN's northbound database", _OVSDB),
    "OVN_Southbound": ("OVN's southbound database", _OVSDB),
    "ovsdb": ("the worker's OVSDB connection", _CONNECTION),
    "ovsdb queue": ("the worker's OVSDB connection", _CONNECTION),
    "database": ("a round trip to the database", _SLOW_SERVICE),
    "db connection": (
        "a connection from the database pool",
        "If all its connections were in use, raise max_pool_size or max_overflow. Otherwise the "
        "database was slow to accept a new one.",
    ),
}
_NAMING_LAYERS = (Layer.WAIT, Layer.HTTP_CLIENT, Layer.OVSDB)
_BY_LAYER = {
    Layer.WAIT: "Shorten the work of whoever holds it, or allow more holders at once.",
    Layer.RPC_CLIENT: "Trace the receiver, or use a cast if the answer is not needed.",
    Layer.HTTP_CLIENT: "Cache the answer, or make the call after the request has returned.",
    Layer.OVSDB: _OVSDB,
    Layer.COMMIT: "Look at the database's disk and replication, and commit less often.",
    Layer.COMMAND: "Use a library or a daemon that stays running, or run it in the background.",
    Layer.SQL: "Look for a transaction that holds the database's lock, and shorten that one.",
}


def service_of(node: Node) -> str:
    """Empty if the span's name does not tell."""
    return _entry(node)[0]


def waited_for(node: Node) -> str:
    service = service_of(node)
    return f"waiting for {service} ({node.name})" if service else node.name


def advice_for(node: Node) -> str:
    """Empty for Neutron's own code."""
    return _entry(node)[1]


def _entry(node: Node) -> tuple[str, str]:
    if node.layer == Layer.RPC_CLIENT and not node.name.startswith("call "):
        return "the message broker", _SLOW_SERVICE
    named = (entry for words, entry in _SERVICES.items() if node.name.endswith(f" {words}"))
    unnamed = "", _BY_LAYER.get(node.layer, "")
    return next(named, unnamed) if node.layer in _NAMING_LAYERS else unnamed
