"""Tokens are checked by Keystone, because the cache fails or holds none."""

from collections import Counter

from neutron_perf.basics.words import counted
from neutron_perf.counters.model import CPU, REST, Window
from neutron_perf.counters.top.report.figures import percent
from neutron_perf.counters.top.verdict.cause import Cause
from neutron_perf.counters.top.verdict.facts import Facts
from neutron_perf.counters.top.verdict.rises import Rise

FAILURES = "token_cache_failures"
ADVICE = (
    "Start memcached, or check [keystone_authtoken] memcached_servers and the network. A worker "
    "tries a failed server again only after memcache_pool_dead_retry, by default 300 s."
)


def cache_is_down(facts: Facts, window: Window) -> Cause:
    events = facts.events(window)
    lost_us = facts.usage(window, "api").waits_us["keystone"] or 0
    return Cause(
        "token-cache-down",
        "token_cache",
        window,
        lost_us,
        "memcached was down or out of reach, so tokens were no longer cached.",
        [f"{counted(events[FAILURES], 'call')} to it failed. {_asked(facts, window)}"],
        ADVICE,
        explains=("keystone", "token_cache", CPU, REST),
    )


def not_cached(facts: Facts, rise: Rise) -> Cause | None:
    """If calls wait longer for Keystone because more of them ask it."""
    now, usual = (_share_asked(facts.events(w)) for w in (rise.window, facts.calm(rise.window)))
    if not (now and usual is not None) or 1 - usual / now < rise.lost_us / rise.spent_us / 2:
        return None
    each_us, usual_us = (_check_us(facts, w) for w in (rise.window, facts.calm(rise.window)))
    if each_us * usual > usual_us * now:  # one check grew by more than their number did
        return None
    return Cause(
        "tokens-not-cached",
        "token_cache",
        rise.window,
        rise.lost_us,
        "Tokens were no longer found in the cache, so calls waited for Keystone.",
        [_asked(facts, rise.window), "The counters cannot tell a lost cache from new tokens."],
        "See whether memcached restarted or is full, and whether a client logs in for each call.",
        explains=("token_cache", CPU),
    )


def _check_us(facts: Facts, window: Window | None) -> float:
    """How long Keystone took to check one token."""
    checks = facts.events(window)["token_validations"]
    return (
        (facts.usage(window, "api").waits_us["keystone"] or 0) / checks if window and checks else 0
    )


def _share_asked(events: Counter[str]) -> float | None:
    asked = events["token_validations"]
    return asked / tokens if (tokens := asked + events["token_cache_hits"]) else None


def _asked(facts: Facts, window: Window) -> str:
    now, usual = (_share_asked(facts.events(w)) for w in (window, facts.calm(window)))
    against = "" if usual is None else f", against a usual {percent(usual)}"
    return f"Keystone had to check {percent(now)} of the tokens{against}." if now else ""
