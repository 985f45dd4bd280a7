"""The declarations behind a statement or call, and the text form that they have in a tag."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Final, NamedTuple

from neutron_perf.traces.frames import Frame, parse_stack

RELATIONSHIP: Final = "relationship"
OPTION: Final = "loader option"  # overrides a relationship's strategy in one query
HOOK: Final = "query hook"
JOIN: Final = "join"  # that a query asks for by itself
RULE: Final = "policy rule"
COLUMN: Final = "column"  # that a query filters on

_SEPARATOR = " | "


class Declared(NamedTuple):
    what: str  # one of the above
    name: str
    # A relationship's or option's strategy, a hook's role, or the check through which a rule loads.
    setting: str
    place: Frame
    table: str = ""  # that it brings in
    many: bool = False  # it can bring several rows for one
    depth: int = 0  # of a joined load: 1 if it hangs on the query's own entity
    # Measured in a statement's rows, or 0: it turned so many parents into so many rows...
    parents: int = 0
    rows: int = 0
    objects: int = 0  # ...which held so many different objects

    @property
    def factor(self) -> float:
        return self.rows / self.parents if self.parents else 1.0


def format_declared(entries: Iterable[Declared]) -> str:
    """One a line, with its fields in order."""
    return "\n".join(
        _SEPARATOR.join(" ".join(str(part).replace("|", "/").split()) for part in entry)
        for entry in entries
    )


@lru_cache(maxsize=2048)
def parse_declared(text: str) -> tuple[Declared, ...]:
    """The inverse of format_declared. Lines in another form are left out."""
    entries = []
    for row in text.splitlines():
        if len(parts := row.split(_SEPARATOR)) < len(Declared._fields):
            continue
        what, name, setting, place, table, many, *counts = parts[: len(Declared._fields)]
        frames = parse_stack(place)
        if frames and all(count.isdecimal() and len(count) < 13 for count in counts):
            head = what, name, setting, frames[0], table, many == "True"
            entries.append(Declared._make((*head, *map(int, counts))))
    return tuple(entries)
