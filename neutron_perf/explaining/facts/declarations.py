"""Chooses the declaration to change, from those that the server recorded for a statement."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.finding import Declaration
from neutron_perf.traces import declared as kinds
from neutron_perf.traces import tags as tag
from neutron_perf.traces.declared import Declared, parse_declared
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.tags import Layer

# A join multiplies from so many rows for each of its parents.
MIN_FACTOR = 1.5
# A relationship is to blame for a read if it brings this share of it, and so many for each parent.
MIN_SHARE, MIN_BROUGHT = 0.5, 5

EAGER = frozenset({"joined", "subquery", "selectin", "immediate"})
_OPTIONS = {"select": "lazyload()", "noload": "noload()"}
_ALIAS_NUMBER = re.compile(r"_\d+$")


class Verdict(NamedTuple):
    culprit: Declared
    suits: str  # a strategy, or nothing
    suggestion: str
    others: Sequence[Declared] = ()  # that have a part in it

    @property
    def declaration(self) -> Declaration:
        culprit = self.culprit
        settings = (_spelled(culprit, each) for each in (culprit.setting, self.suits))
        return Declaration(culprit.place, culprit.what, culprit.name, *settings)


def _spelled(entry: Declared, setting: str) -> str:
    if setting and entry.what == kinds.RELATIONSHIP:
        return f"lazy={setting!r}"
    if setting and entry.what == kinds.OPTION:
        return _OPTIONS.get(setting, f"{setting}load()")
    return setting


def path_of(node: Node) -> tuple[Declared, ...]:
    """The relationships that led to a statement, outermost first."""
    return parse_declared(node.span.text(tag.LOADED_BY)) if node.is_sql else ()


def parts_of(node: Node) -> tuple[Declared, ...]:
    """Those of the statement's largest run."""
    spans = (span for span in node.spans if tag.PARTS in span.tags)
    largest = max(spans, key=lambda span: span.count(tag.ROWS) / span.calls, default=None)
    return parse_declared(str(largest.tags[tag.PARTS])) if largest else ()


def eager_loader(node: Node) -> Declared | None:
    """The relationship that the statement loads, if it follows a query by itself."""
    path = () if node.span.tags.get(tag.LAZY_LOAD) else path_of(node)
    return path[-1] if path and path[-1].setting in EAGER - {"joined"} else None


def of_policy(node: Node) -> Verdict | None:
    """For what a policy check loads: the rule that was enforced, with the check that loads."""
    for call in (node, *node.ancestors()):
        texts = () if call.is_sql else (span.tags.get(tag.LOADED_BY) for span in call.spans)
        for text, _ in Counter(filter(None, texts)).most_common(1):
            if rules := parse_declared(str(text)):
                rule, *inner = rules
                setting = ", which is ".join(each.setting for each in (rule, *inner[-1:]))
                return Verdict(
                    rule._replace(setting=f"with the check {setting}"),
                    "",
                    f"That check loads the item's parent through {call.name}. Put it after the "
                    "checks that need only the item, or give the item the field that it reads.",
                    inner,
                )
    return None


def of_repeats(node: Node, repeated: Iterable[Node] = ()) -> Verdict | None:
    """For a statement or call that runs for each item. `repeated` is all that its loop runs."""
    if not (culprit := _on_demand(node)):
        return of_policy(node)
    suits = "selectin" if culprit.many else "joined"
    return Verdict(
        culprit,
        suits,
        f"Load {culprit.name} with the query that fetches the items.",
        [other for each in repeated if each is not node and (other := _on_demand(each))],
    )


def _on_demand(node: Node) -> Declared | None:
    """An eager relationship also loads lazily for a new or expired object, through no fault."""
    path = path_of(node)
    return path[-1] if path and path[-1].setting not in EAGER else None


def multipliers(node: Node) -> list[Declared]:
    """The joins that were measured to multiply the statement's rows, strongest first."""
    parts = (part for part in parts_of(node) if part.factor >= MIN_FACTOR)
    ranked = sorted(parts, key=lambda part: (-part.factor, part.what != kinds.HOOK, part.name))
    return list(dict.fromkeys(ranked))


def is_multiplied(node: Node) -> bool:
    """One joined collection gives a row for each of its objects, and that is no waste."""
    found = multipliers(node)
    return len(found) > 1 or any(part.rows >= MIN_FACTOR * part.objects for part in found)


def of_multiplied(node: Node) -> Verdict | None:
    """For a statement that has many more rows than objects."""
    if not (found := multipliers(node)):
        # No join does it, so the loader fetches shared children again for each parent.
        loader = eager_loader(node)
        return loader and _drop(loader, "It seems to fetch the same rows again for each parent.")
    culprit, *others = found
    if culprit.what in (kinds.HOOK, kinds.JOIN):
        advice = f"Filter on {culprit.table} with EXISTS or IN, so that each row comes once."
        return Verdict(culprit, "", advice, others)
    return Verdict(culprit, "selectin", f"Load {culprit.name} by a statement of its own.", others)


def _bringing(read: Sequence[Node]) -> Verdict | None:
    """The eager relationship that brings most of what the statements load."""
    brought: Counter[tuple[str, ...]] = Counter()  # objects, by the names on their path
    entries: dict[str, Declared] = {}
    for node in read:
        path, count = path_of(node), node.objects or node.rows
        # What was there before a lazy load is not its doing.
        asked = max((n for n, each in enumerate(path, 1) if each.setting not in EAGER), default=0)
        path = () if node.span.tags.get(tag.LAZY_LOAD) else path[asked:]
        names = tuple(each.name for each in path)
        entries |= {each.name: each for each in path}
        joined: tuple[str, ...] = ()
        for part in parts_of(node):  # Each comes after the one that it hangs on.
            if part.depth and part.objects:
                joined = (*joined[: part.depth - 1], part.name)
                share = min(part.objects * node.runs, count)
                brought[names + joined] += share
                count -= share
                entries[part.name] = part
        brought[names] += count

    beneath: Counter[tuple[str, ...]] = Counter()
    for names, count in brought.items():
        beneath.update({names[:depth]: count for depth in range(1, len(names) + 1)})
    # The first collection on the way that holds most of it, and is much larger than what led there.
    for names in sorted(beneath, key=len):
        entry, count = entries[names[-1]], beneath[names]
        before = sum(brought[names[:depth]] for depth in range(len(names)))
        own = max(brought[names], entry.objects)
        if entry.many and count >= MIN_SHARE * brought.total() and own >= MIN_BROUGHT * before:
            reason = f"It brings about {count:,} objects, whether or not they are used."
            return _drop(entry, reason, [entries[name] for name in names[:-1]])
    return None


def _drop(culprit: Declared, reason: str, others: Sequence[Declared] = ()) -> Verdict:
    advice = f"Load {culprit.name} only where it is needed."
    return Verdict(culprit, "select", f"{reason} {advice}", others)


def of_excess(read: Sequence[Node]) -> Verdict | None:
    """For statements that bring more than their caller can use."""
    widest = max(read, key=lambda node: node.rows)
    verdict = _bringing(read) or (of_multiplied(widest) if is_multiplied(widest) else None)
    calls = [call for call in widest.ancestors() if call.layer == Layer.PLUGIN]
    # A call that returns the collection needs it. If it is an inner one, its caller asks too much.
    returns = [2 * call.span.count(tag.LONGEST_LIST) >= widest.rows / widest.runs for call in calls]
    if verdict is None or any(returns[:-1]):
        return of_policy(widest)
    return verdict._replace(suits="", suggestion="") if any(returns) else verdict


def of_table(node: Node, table: str, built: Sequence[Frame] = ()) -> Verdict | None:
    """For a statement that reads a table at length. `built` is the stack of the guilty filter."""
    parts, loader = parts_of(node), eager_loader(node)
    hooks = [part for part in parts if part.what == kinds.HOOK]
    if hook := next((each for each in hooks if each.place in built), None):
        return Verdict(hook, "", "", [each for each in hooks if each.setting == "query_hook"])
    for part in sorted(parts, key=lambda part: part.what != kinds.HOOK):
        if table in (part.table, _ALIAS_NUMBER.sub("", part.table)) and not built:
            joined = part.what in (kinds.RELATIONSHIP, kinds.OPTION)
            return Verdict(part, "selectin" if joined else "", "")
    if loader and not built:
        return of_loader(loader)
    return None


def of_unindexed(node: Node, column: str) -> Verdict | None:
    """A missing index is the table's fault, whoever reads it."""
    columns = (part for part in parts_of(node) if part.what == kinds.COLUMN)
    return next((Verdict(each, "an index", "") for each in columns if each.name == column), None)


def of_loader(loader: Declared) -> Verdict:
    """For the statement of an eager relationship, when that is dear in the database."""
    if loader.setting != "subquery":
        return Verdict(loader, "", "")
    advice = "Load it by the keys that the first query returned, so that the query runs once."
    return Verdict(loader, "selectin" if loader.many else "joined", advice)


def of_statement(node: Node) -> Verdict | None:
    """For a statement that is dear, when no more is known."""
    if is_multiplied(node):
        return of_multiplied(node)
    loader = eager_loader(node)
    return of_loader(loader) if loader else of_policy(node)
