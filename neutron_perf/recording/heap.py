"""Finds the large lists, dicts, sets and queues that a process's modules hold.

It walks from the modules in short turns, so requests go on. gc.get_objects() would stop them, miss
a dict of strings, and get hold of tuples that another thread has not finished.
"""

import contextlib
import gc
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from types import FrameType, FunctionType, GeneratorType, ModuleType
from typing import Any, NamedTuple

LARGE, MOST_LARGE = 32, 20_000  # items, and containers that have so many
MOST_OBJECTS, OBJECTS_A_TURN = 3_000_000, 2000
# Of a container with more items, only the first are looked into. It may hold gigabytes.
HUGE, FIRST_ITEMS = 5000, 200
WEIGHED_ITEMS, MOST_WEIGHED_OBJECTS = 20, 100_000

_CONTAINERS = (dict, list, set, deque)
# By id, since a class's own class may refuse to hash or compare it.
_ATOMS = frozenset(map(id, (str, bytes, bytearray, int, float)))

Path = tuple[object, Any]  # an object, and the path to what holds it


class Container(NamedTuple):
    path: Path
    kind: Any  # one of _CONTAINERS, whose methods are used. A subclass's could do anything.

    def size(self) -> int:
        return int(self.kind.__len__(self.path[0]))

    @property
    def name(self) -> str:
        """The attribute that holds it. Never a key, which may be a user's value."""
        below, (owner, above) = [self.path[0]], self.path[1]
        while above and type(owner) in (*_CONTAINERS, defaultdict, tuple):
            below.append(owner)
            owner, above = above
        if issubclass(type(owner), ModuleType):
            whose = str(_attributes(owner).get("__name__"))
        else:
            kind: Any = owner if issubclass(type(owner), type) else type(owner)
            whose = f"{kind.__module__}.{kind.__qualname__}"
        attributes = _attributes(owner)
        for depth, each in enumerate(below):
            for name, value in attributes.items():
                if value is each and type(name) is str and name.isidentifier():
                    return f"{whose}.{name}{'[...]' * depth}"
        if isinstance(wrapped := attributes.get("__wrapped__"), FunctionType):
            return f"the cache of {wrapped.__module__}.{wrapped.__qualname__}"
        return f"a {self.kind.__name__} in {whose}"


class Heap:
    """`pause` is called between two turns."""

    def __init__(self, pause: Callable[[], object]) -> None:
        self._pause = pause
        # A bit for each 16 bytes of memory. A set of ids would be fifty times as large.
        self._seen: dict[int, bytearray] = defaultdict(lambda: bytearray(512))

    def large_containers(self) -> list[Container]:
        found = []
        walk = self._walk(list(sys.modules.values()), _old_parts, but=_ATOMS)
        for path in islice(walk, MOST_OBJECTS):
            if (kind := _kind_of(type(path[0]))) and path[1] and kind.__len__(path[0]) >= LARGE:
                found.append(Container(path, kind))
        return sorted(found, key=Container.size, reverse=True)[:MOST_LARGE]

    def bytes_an_item(self, container: Container, gained: int) -> float:
        """What only its newest items hold: all that the first walk saw is left out."""
        count = min(gained, WEIGHED_ITEMS)
        items = _items(container.path[0], container.kind, count, newest=True)
        own = islice(self._walk(items, _parts), MOST_WEIGHED_OBJECTS)
        return sum(_bytes_of(each) for each, _ in own) / count

    def _walk(
        self, roots: Iterable[object], parts: Callable[[object], Any], but: Collection[int] = ()
    ) -> Iterator[Path]:
        """Breadth first, so that each path is the shortest. `but` has the ids of types to pass."""
        waiting: deque[Path] = deque((root, None) for root in roots if self._is_new(root))
        looked = 0
        while waiting:
            yield (path := waiting.popleft())
            inside = parts(path[0])
            new = filter(self._is_new, inside)
            waiting.extend((each, path) for each in new if id(type(each)) not in but)
            if (looked := looked + 1 + len(inside)) >= OBJECTS_A_TURN:
                looked = 0
                self._pause()

    def _is_new(self, thing: object) -> bool:
        address = id(thing)
        page, place, bit = self._seen[address >> 16], address >> 7 & 511, 1 << (address >> 4 & 7)
        if page[place] & bit:
            return False
        page[place] |= bit
        return True


def _kind_of(kind: type) -> Any:
    if not issubclass(kind, _CONTAINERS):
        return None
    return next(each for each in _CONTAINERS if issubclass(kind, each))


def _parts(thing: object) -> list[object]:
    """What runs just now is left alone."""
    return [] if type(thing) in (FrameType, GeneratorType) else gc.get_referents(thing)


def _old_parts(thing: Any) -> list[object]:
    if kind := _kind_of(type(thing)):
        size = kind.__len__(thing)
        if kind is set and size >= LARGE:  # Its new items could not be told from these.
            return []
        if size > HUGE:
            return _items(thing, kind, FIRST_ITEMS, newest=False)
    # A request's session forgets the objects that nobody holds, and must go on doing so.
    return [] if type(thing).__name__.endswith("Session") else _parts(thing)


def _items(thing: Any, kind: Any, count: int, *, newest: bool) -> list[object]:
    views = [dict.keys(thing), dict.values(thing)] if kind is dict else [thing]
    order = "__reversed__" if newest and kind is not set else "__iter__"
    found: list[object] = []
    with contextlib.suppress(RuntimeError):  # It has just changed.
        for view in views:
            found += islice(getattr(type(view) if kind is dict else kind, order)(view), count)
    return found


def _bytes_of(thing: object) -> int:
    kind = type(thing)
    is_plain = id(kind) in _ATOMS or kind in (*_CONTAINERS, tuple)
    return sys.getsizeof(thing) if is_plain else kind.__basicsize__ + 32


def _attributes(owner: object) -> dict[str, Any]:
    getter: Any = type if issubclass(type(owner), type) else object
    try:
        return dict(getter.__getattribute__(owner, "__dict__"))
    except (AttributeError, TypeError):
        return {}
