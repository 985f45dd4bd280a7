"""Settings that are known to slow Neutron down."""

from collections.abc import Iterator

from oslo_config import cfg

from neutron_perf.doctor.note import Note
from neutron_perf.server.config import Config

# The defaults of oslo.db and oslo.messaging.
POOL_SIZE, POOL_OVERFLOW, RPC_THREADS = 5, 50, 64
UWSGI_LISTEN = 100  # its default
LOGS_STATEMENTS = 50  # a lower connection_debug logs only warnings


def check_workers(config: Config) -> Iterator[Note]:
    """uWSGI starts the API's workers itself, whatever api_workers says."""
    single = "a single API worker, so this server's requests share one core"
    workers = config.get("DEFAULT", cfg.IntOpt("api_workers"))
    if "uwsgi" in config.sections:
        uwsgi = config.sections["uwsgi"]
        # Kept as text: uWSGI also takes expressions such as %k.
        processes = uwsgi.get("processes", uwsgi.get("workers"))
        if processes in ("1", None):
            gives = "gives" if processes else "is not in these files, and its default gives"
            fix = "Set it to about one per core."
            yield Note("warning", "[uwsgi] processes", f"{gives} {single}", fix)
    elif workers is not None and workers <= 1:
        message = f"gives {single}, unless uWSGI or Apache starts the workers"
        fix = "Set it to about one per core. Under uWSGI, give its .ini file too."
        yield Note("warning", "[DEFAULT] api_workers", message, fix)


def check_logging(config: Config) -> Iterator[Note]:
    if config.get("DEFAULT", cfg.BoolOpt("debug")):
        message = "is on, and debug logging slows every request"
        yield Note("warning", "[DEFAULT] debug", message, "Set debug = false.")
    if config.get("database", cfg.IntOpt("connection_debug", default=0)) >= LOGS_STATEMENTS:
        message = "logs every SQL statement"
        yield Note("warning", "[database] connection_debug", message, "Set connection_debug = 0.")


def check_database_pool(config: Config) -> Iterator[Note]:
    size = config.get("database", cfg.IntOpt("max_pool_size", default=POOL_SIZE))
    overflow = config.get("database", cfg.IntOpt("max_overflow", default=POOL_OVERFLOW))
    if size == 0 or overflow < 0:  # no limit
        return
    demands = [
        ("DEFAULT", cfg.IntOpt("wsgi_default_pool_size", default=0)),
        ("uwsgi", cfg.IntOpt("threads", default=0)),
    ]
    if config.get("DEFAULT", cfg.IntOpt("rpc_workers")) != 0:
        old_name = config.get("DEFAULT", cfg.IntOpt("rpc_thread_pool_size", default=RPC_THREADS))
        demands.append(("DEFAULT", cfg.IntOpt("executor_thread_pool_size", default=old_name)))
    threads, source = max((config.get(s, o), f"[{s}] {o.name}") for s, o in demands)
    if size + overflow < threads:
        yield Note(
            "warning",
            "[database] max_pool_size",
            f"and max_overflow give a pool of {size + overflow} connections for the {threads} "
            f"threads of {source}, so some wait if all use the database at once",
            f"Set max_overflow = {threads - size} if the database allows it, or use fewer threads.",
        )


def check_token_cache(config: Config) -> Iterator[Note]:
    tokens = config.sections.get("keystone_authtoken")
    if not tokens or config.get("DEFAULT", cfg.StrOpt("auth_strategy")) == "noauth":
        return
    has_cache = any(map(tokens.get, ("memcached_servers", "memcache_servers", "cache")))
    if config.get("keystone_authtoken", cfg.BoolOpt("use_oslo_cache")):
        if not config.get("cache", cfg.BoolOpt("enabled")):
            message = "is off, so Keystone is asked about the token of every request"
            yield Note("warning", "[cache] enabled", message, "Set enabled = true.")
    elif not has_cache:
        message = "is not set, so each worker asks Keystone about each token by itself"
        fix = "Set memcached_servers = HOST:11211."
        yield Note("warning", "[keystone_authtoken] memcached_servers", message, fix)


def check_listen_queue(config: Config) -> Iterator[Note]:
    uwsgi = config.sections.get("uwsgi", {})
    if (listen := uwsgi.get("listen", "")).isdecimal() and float(listen) < UWSGI_LISTEN:
        message = f"lets only {listen} requests wait for a worker, so a burst is turned away"
        fix = "Set listen = 1024, and net.core.somaxconn as high."
        yield Note("warning", "[uwsgi] listen", message, fix)
    sockets = (uwsgi.get(name, "") for name in ("socket", "uwsgi-socket", "http-socket"))
    if any("/" in path for path in sockets) and not config.ours["proxy_sets_request_start"]:
        yield Note(
            "warning",
            "[neutron_perf] proxy_sets_request_start",
            "is off and uWSGI has a Unix socket, so `top` cannot tell how long requests queued",
            "Have the proxy set the header X-Request-Start, then set this option to true.",
        )
