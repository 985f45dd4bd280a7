"""Python looks through many rows of the IDL, the worker's copy of an OVSDB database."""

from collections.abc import Hashable, Iterator

from neutron_perf.basics.groups import group_by
from neutron_perf.basics.words import counted
from neutron_perf.explaining.blame import code_of, function_of
from neutron_perf.explaining.claims import Claim, Kind, Level, Spent
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.ovsdb import (
    Within,
    caller_of,
    idl_scans_of,
    loops_round,
    ovsdb_growth,
)
from neutron_perf.explaining.facts.slices import Activity
from neutron_perf.explaining.finding import Growth
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame

KIND = Kind("idl-scan", "Looks through OVSDB's rows", Level.VOLUME)

MIN_ROWS = 500
ROWS_PER_ITEM = 5  # A list may well look at each row that it returns.
MIN_REPEATS = 3

_INDEX = "Give that column an index with the API's create_index, or look the row up by its UUID."
_ONCE = "Look through them once before the loop, and keep the result in a dict or a set."
_TABLE = "Get the rows by UUID or by an indexed column. db_find scans for any other condition."
_COLUMN = (
    "The IDL builds and sorts this list each time that it is read. Read it once, get a row by its "
    "name, or change the list with addvalue and delvalue."
)


def find(facts: Facts) -> Iterator[Claim]:
    scans = [node for node in idl_scans_of(facts) if node.stack]
    loops = {node: _repeating_loop(facts, node) for node in scans}
    lines = {node: loop.line if (loop := loops[node]) else node.stack[0] for node in scans}
    # Lookups from several functions have one cause: the missing index.
    for lookup, nodes in group_by(scans, lambda node: (code_of(node.span), node.name)).items():
        if lookup[0] and len({function_of(lines[node]) for node in nodes}) > 1:
            lines |= dict.fromkeys(nodes, lookup[0])
    # A list that is read in each row of a table is a part of that table's scan.
    tables = {_site(node): node for node in scans if not _is_list(node)}
    inner = {n: tables[_site(n)] for n in scans if _is_list(n) and loops[n] and _site(n) in tables}
    lines |= {node: lines[table] for node, table in inner.items()}
    for where, nodes in group_by(scans, lines.__getitem__).items():
        nodes.sort(key=lambda node: (node in inner, -node.total(tag.IDL_ROWS)))
        rows, growth = _rows(nodes), ovsdb_growth(facts, nodes, "idl_rows")
        loop = loops[nodes[0]] if where in nodes[0].stack else None
        of_cloud = bool(growth and facts.series and facts.series.of_cloud)
        if rows >= max(MIN_ROWS, ROWS_PER_ITEM * facts.request.items):
            yield _claim(facts, KIND, nodes, where, loop, growth)
        elif of_cloud or (growth and _outgrows_answer(facts, growth)):
            yield _claim(facts, KIND._replace(level=Level.SIZE), nodes, where, loop, growth)


def _is_list(scan: Node) -> bool:
    return "." in scan.name


def _site(scan: Node) -> Hashable:
    return scan.span.text(tag.OVSDB_TABLE), function_of(scan.stack[0]), scan.stack[1:]


def _rows(nodes: list[Node]) -> int:
    return sum(node.total(tag.IDL_ROWS) for node in nodes)


def _repeating_loop(facts: Facts, scan: Node) -> Within | None:
    repeats = scan.calls >= MIN_REPEATS * caller_of(scan).calls
    return next(loops_round(facts, scan), None) if repeats else None


def _outgrows_answer(facts: Facts, growth: Growth) -> bool:
    if not (facts.series and facts.series.is_proof):
        return False
    (_, low), (_, high) = growth.points[-2:]
    small, large = facts.series.sizes[-2:]
    return high - low > ROWS_PER_ITEM * (large.items - small.items)


def _time_us(facts: Facts, nodes: list[Node]) -> int:
    """A loop over a table may also call other things, whose time is theirs."""
    return sum(
        min(sum(scan.total(tag.SCAN_US) for scan in scans), facts.spent_us([parent]))
        for parent, scans in group_by(nodes, lambda node: node.parent or node).items()
    )


def _claim(
    facts: Facts,
    kind: Kind,
    nodes: list[Node],
    where: Frame,
    loop: Within | None,
    growth: Growth | None,
) -> Claim:
    node, lookup = nodes[0], code_of(nodes[0].span)
    same = [each for each in nodes if each.name == node.name]
    what, scans = node.name.removeprefix("idl scan "), sum(each.calls for each in same)
    summary = f"It looks through {counted(_rows(same), 'row')} of {what} in Python"
    if scans > 1:
        summary += f": {scans:,} times, about {_rows(same) // scans:,} each"
    if more := _rows(nodes) - _rows(same):
        summary += f", and {more:,} other rows"
    if lookup:
        summary += ". It wants a row by the value of a column that has no index"
    if growth and facts.series and facts.series.of_cloud:
        summary += ". That grows with what other projects own"
    suggestion = _COLUMN if _is_list(node) else _INDEX if lookup else _ONCE if loop else _TABLE
    others = (*(each.stack[0] for each in nodes), lookup)
    return kind.claim(
        facts,
        node,
        where=where,
        time_us=_time_us(facts, nodes),
        covers=nodes,
        spent=Spent(list(dict.fromkeys(n.parent or n for n in nodes)), [Activity.PYTHON]),
        summary=summary,
        suggestion=suggestion,
        loop=loop.header if loop else None,
        also=[line for line in others if line and line != where],
        evidence={"idl_rows": _rows(nodes), "scans": scans, "table": what.partition(".")[0]},
        growth=growth,
    )
