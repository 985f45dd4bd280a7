"""keystonemiddleware: its token cache, and the tokens that it has Keystone validate."""

import functools
import importlib.util
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.process.http_client import calling
from neutron_perf.probes.waiting import waiting
from neutron_perf.recording.ledger import count
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.traces.tags import Layer

CACHE = SpanLabel("wait token cache", Layer.WAIT, wait="token_cache")
FAILURES = "token_cache_failures"
# They hide a dead server: a read misses, and only a write tells that it failed.
CLIENTS = ("memcache", "bmemcached")

facts: dict[str, int] = {}


def _note_kind(cache: Any) -> None:
    """Otherwise each worker keeps tokens for itself, or none."""
    if hasattr(cache, "_region"):
        facts["token_cache"] = int(cache._conf.cache.enabled)
    else:
        facts["token_cache"] = int(bool(cache._memcached_servers or cache._env_cache_name))


def install(probe: Probe) -> None:
    from keystonemiddleware.auth_token import _cache

    def counting(original: Function, outcomes: tuple[str, str]) -> Function:
        """`outcomes` names the events for a false and a true result."""

        @functools.wraps(original)
        def call(*args: Any, **kwargs: Any) -> Any:
            event = FAILURES
            try:
                result = original(*args, **kwargs)
                event = outcomes[bool(result)]
                return result
            finally:
                if event:
                    probe.safely(count, event)

        return call

    def reading(original: Function) -> Function:
        @functools.wraps(original)
        def get(cache: Any, *args: Any, **kwargs: Any) -> Any:
            if not facts:
                probe.safely(_note_kind, cache)
            return original(cache, *args, **kwargs)

        return waiting(probe, CACHE, counting(get, ("token_cache_misses", "token_cache_hits")))

    def validating(original: Function) -> Function:
        @functools.wraps(original)
        def verify_token(*args: Any, **kwargs: Any) -> Any:
            probe.safely(count, "token_validations")
            return calling(probe, "identity", original, *args, **kwargs)

        return verify_token

    # Where there is a base class, oslo.cache's kind of token cache shares it.
    cache = "TokenCacheBase" if hasattr(_cache, "TokenCacheBase") else "TokenCache"
    probe.patch(f"{_cache.__name__}:{cache}.get", reading)
    probe.patch(f"{_cache.__name__}:{cache}.set", functools.partial(waiting, probe, CACHE))
    probe.patch("keystonemiddleware.auth_token._identity:IdentityServer.verify_token", validating)
    for client in filter(importlib.util.find_spec, CLIENTS):
        probe.patch(f"{client}:Client.set", functools.partial(counting, outcomes=(FAILURES, "")))
