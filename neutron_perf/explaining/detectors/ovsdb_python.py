"""The Python of an OVSDB command or transaction takes much of a request's CPU."""

from collections.abc import Iterator

from neutron_perf.basics.groups import group_by
from neutron_perf.basics.words import counted, duration
from neutron_perf.explaining.blame import code_of
from neutron_perf.explaining.claims import Claim, Kind, Level, Spent
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.limits import reaches
from neutron_perf.explaining.facts.ovsdb import commands_of, maker
from neutron_perf.explaining.facts.slices import Activity
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer

KIND = Kind("ovsdb-python", "CPU in an OVSDB transaction", Level.READ)

# Each pair is CPU time, and the share of the request's that must go with it.
LIMITS = ((100_000, 0.25), (1_000_000, 0.1))


def find(facts: Facts) -> Iterator[Claim]:
    if not (commands := commands_of(facts)):
        return
    clients = [node for node in facts.nodes if node.layer == Layer.OVSDB_CLIENT]
    for nodes in (*group_by(commands, lambda node: node.name).values(), clients):
        cpu = {node: facts.own(node)[1] for node in nodes}
        if reaches(sum(cpu.values()), facts.request.costs.cpu_us, LIMITS):
            yield _claim(facts, sorted(nodes, key=lambda node: -cpu[node]), sum(cpu.values()))


def _claim(facts: Facts, nodes: list[Node], cpu_us: int) -> Claim:
    node, calls = nodes[0], sum(each.calls for each in nodes)
    rows = sum(each.total(tag.IDL_ROWS) for each in nodes)
    command, code = node, code_of(node.span)
    if node.layer == Layer.OVSDB_CLIENT:
        beside = (each for each in commands_of(facts) if each.parent is node.parent)
        command = max(beside, key=lambda each: (each.calls, each.time_us), default=node)
        summary = (
            f"The OVSDB client spends {duration(cpu_us)} of CPU on sending "
            f"{counted(calls, 'transaction')}, and on the updates that come before the answer"
        )
        suggestion = (
            "Change fewer rows, or rows with shorter lists. If this request changes little, the "
            "updates are those of others: `neutron-perf top` counts them."
        )
    else:
        summary = f"{node.name} spends {duration(cpu_us)} of CPU in Python"
        summary += f", over {calls:,} runs" * (calls > 1)
        summary += f", and looks through {counted(rows, 'IDL row')}" * bool(rows)
        suggestion = (
            "Record the worker with `neutron-perf flame`, and look beneath this run_idl. Its other "
            "threads cannot use OVSDB meanwhile."
        )
    asker = maker(command.stack) if command.stack else facts.place(command)
    # A command of the library is not the place to change.
    lines = [code, asker] if code and not code.file.startswith("ovsdbapp/") else [asker, code]
    return KIND.claim(
        facts,
        node,
        where=lines[0],
        time_us=sum(facts.own(each)[0] for each in nodes),
        covers=nodes,
        spent=Spent(nodes, [Activity.PYTHON]),
        stack=command.stack if lines[0] == asker else (),
        summary=f"{summary}. That is Neutron's own time, not the database's",
        suggestion=suggestion,
        also=filter(None, lines[1:]),
        evidence={"cpu_us": cpu_us, "calls": calls, "idl_rows": rows},
    )
