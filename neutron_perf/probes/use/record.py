"""The record of what was read from one load. It holds names, and never an object or a value."""

from collections.abc import Iterable

from neutron_perf.recording.ledger import Ledger, current
from neutron_perf.recording.nodes import Node
from neutron_perf.traces import tags as tag

# A larger result is not followed, since each of its reads would be slowed.
MAX_RESULTS = 100
MAX_NAMES = 200


def following() -> Ledger | None:
    """The current ledger, if it is traced in full and still has a span for each step."""
    if (ledger := current()) is None:
        return None
    group = ledger.group
    is_in_full = group.examines or (group.sampled and group.detailed)
    return ledger if is_in_full and group.spans < group.unfolded_spans else None


class Use:
    """It writes to its span at once, because nothing says when the last read has happened."""

    # Its caller got only a versioned object. Whoever reads the row itself had that before.
    has_only_a_copy = False

    def __init__(self, node: Node) -> None:
        self._node = node
        self._names: dict[str, set[str]] = {tag.USED: set(), tag.MAYBE_USED: set()}
        node.set(tag.USED, "")

    def note(self, name: str, key: str = tag.USED) -> None:
        names = self._names[key]
        if name not in names:
            names.add(name if len(names) < MAX_NAMES else tag.ALL_USED)
            self._node.set(key, ",".join(sorted(names)))


def note_all(uses: Iterable[Use], name: str = tag.ALL_USED) -> None:
    for use in uses:
        use.note(name)
