"""Takes users' values out of the statements, paths and names that other tracers record."""

import re
from functools import lru_cache

from neutron_perf.traces.statement_text import Shape, shape_of

MAX_SEGMENTS = 8
MAX_NAME = 120

_QUOTED = re.compile(
    r"""(?P<comment>/\*.*?(?:\*/|\Z)|(?:--|\#)[^\n]*)
    | (?P<name>`[^`]*` | (?<=\.)"\w+" | "\w+"(?=\.) | \b(?:FROM|JOIN|INTO|UPDATE|AS)\ "\w+")
    | '[^']*'? | "[^"]*"? | \$(?P<tag>\w*)\$.*?(?:\$(?P=tag)\$|\Z)""",
    re.DOTALL | re.VERBOSE,
)
_FIRST_QUOTE = re.compile(r"""['"].*""", re.DOTALL)
_VERSION = re.compile(r"v\d{1,2}(\.\d{1,2})?")
_COLLECTION = re.compile(r"[a-z]+(\d[a-z]*)?([_-][a-z]+(\d[a-z]*)?)*")
# In Neutron's API these stand before a collection, not before an id.
_PREFIXES = frozenset({"bgpvpn", "fwaas", "log", "metering", "qos", "sfc", "taas", "vpn"})
_CODE_WORD = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)
_NUMBERED = re.compile(r"\d{3}|\.\d|(\d\D{1,5}){3}")


@lru_cache(maxsize=1024)
def statement_shape(statement: str) -> Shape:
    """Safe in any dialect, since a trace need not say which it was."""
    if "\\" in statement:  # Only the dialect knows where such a string ends.
        statement = _FIRST_QUOTE.sub("? ...", statement)
    bare = _QUOTED.sub(lambda m: m["name"] or (" " if m["comment"] else "\0"), statement)
    return shape_of(re.sub("\0+", "?", bare), "")


def route_of(path: str) -> str:
    """OpenStack's paths alternate: collection, id, action or collection, id."""
    path = re.sub(r"^(\w+:)?//[^/?#]*|[?#].*", "", path, flags=re.DOTALL)
    segments = [part for part in path.removesuffix(".json").split("/") if part]
    # What stands before the version is where the service is mounted.
    start = next((n for n, part in enumerate(segments[:3]) if _VERSION.fullmatch(part)), None)
    route = [] if start is None else [segments[start]]
    expects_id = False
    for segment in segments[0 if start is None else start + 1 :][:MAX_SEGMENTS]:
        is_word = not expects_id and len(segment) < 50 and bool(_COLLECTION.fullmatch(segment))
        route.append(segment if is_word else "{id}")
        expects_id = is_word and segment not in _PREFIXES
    return "/" + "/".join(route)


def plain_name(name: str) -> str:
    """Its first words, as far as they look like names in code."""
    words = []
    for word in name[:MAX_NAME].partition("(")[0].split():
        if not _CODE_WORD.fullmatch(word) or _NUMBERED.search(word):
            break
        words.append(word)
    return " ".join(words) or "span"
