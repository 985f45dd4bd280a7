"""Names a request by its route. Only words that Neutron itself defines are ever kept."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote_plus

from neutron_perf.traces.tags import is_uuid

MAX_SEGMENTS = 8
MAX_QUERY_LENGTH, MAX_QUERY_KEYS = 100_000, 20
METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})
# These stand before a collection, not before an id.
ROOTS = frozenset({"v2.0", "healthcheck"})
FIXED_WORDS = frozenset({"extensions", "tags", "quotas", "details", "default"})
LIST_KEYS = frozenset(
    {"fields", "limit", "marker", "page_reverse", "sort_dir", "sort_key", "verbose"}
    | {"changed_since", "tags", "tags-any", "not-tags", "not-tags-any"}
)


class Route(NamedTuple):
    method: str
    template: str
    resource_id: str | None

    @property
    def operation(self) -> str:
        return f"{self.method} {self.template}"


class Vocabulary(NamedTuple):
    prefixes: frozenset[str]
    words: frozenset[str]
    query_keys: frozenset[str]


def _controller_words(name: str, controller: Any) -> Iterator[str]:
    yield from name.split("/")
    for table in ("_member_actions", "_collection_actions"):
        yield from vars(controller).get(table) or ()


@lru_cache(maxsize=1)
def _vocabulary(neutron: Any, controller_count: int) -> Vocabulary:
    from neutron_lib.api.attributes import RESOURCES

    words = {*FIXED_WORDS, *RESOURCES}
    for name, controller in neutron.resource_controller_mappings.items():
        words.update(_controller_words(name, controller))
    words |= {word.replace("_", "-") for word in words}
    prefixes = {name for name, held in neutron.path_prefix_resource_mappings.items() if held}
    keys = {key for attributes in RESOURCES.values() for key in attributes}
    return Vocabulary(ROOTS | prefixes, frozenset(words), LIST_KEYS | keys)


@cache
def _manager() -> Any:
    """An import statement takes its time at every run."""
    from neutron.manager import NeutronManager

    return NeutronManager


def vocabulary() -> Vocabulary:
    if (neutron := _manager()._instance) is None:
        return Vocabulary(ROOTS, FIXED_WORDS, LIST_KEYS)
    return _vocabulary(neutron, len(neutron.resource_controller_mappings))


def route_of(method: str, path: str, known: Vocabulary) -> Route:
    """Neutron's paths alternate: collection, id, action or collection, id."""
    segments = [part for part in path.removesuffix(".json").split("/", MAX_SEGMENTS) if part]
    template, resource_id, expects_id = [], None, False
    for position, segment in enumerate(segments):
        if expects_id:
            template.append("{id}")
            resource_id = resource_id or (segment if is_uuid(segment) else None)
            expects_id = False
        elif position < 2 and segment in known.prefixes:
            template.append(segment)
        elif segment in known.words:
            template.append(segment)
            expects_id = True
        else:
            template.append("{unknown}")
            break
    return Route(method if method in METHODS else "HTTP", "/" + "/".join(template), resource_id)


def query_keys(query: str, known: Vocabulary) -> str:
    quoted = {pair.partition("=")[0] for pair in query[:MAX_QUERY_LENGTH].split("&") if pair}
    keys = map(unquote_plus, quoted)
    names = sorted({key if key in known.query_keys else "{unknown}" for key in keys})
    return ",".join(names if len(names) <= MAX_QUERY_KEYS else [*names[:MAX_QUERY_KEYS], "{more}"])
