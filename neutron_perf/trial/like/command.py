"""The flags of `try --like`, and what it prints."""

import argparse
import dataclasses
import json
import sys

from neutron_perf.basics import times
from neutron_perf.basics.errors import UserError, printable
from neutron_perf.basics.files import FOLDER
from neutron_perf.lab.settings import SIMULATED
from neutron_perf.render.terminal import new_console, print_sections
from neutron_perf.trial.change import Build, Change
from neutron_perf.trial.like import demand, plan, report, study
from neutron_perf.trial.verdict import BREAKS, WORSE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("a cloud's own load, in the place of our requests").add_argument
    add("--like", **FOLDER, action="append", help="its counters folder; may be repeated")
    add("--since", metavar="TIME", help=f"{times.HELP} (default: a day before --until)")
    add("--until", metavar="TIME", help="(default: when the counters end)")


def prepare(args: argparse.Namespace) -> tuple[demand.Load, plan.Plan] | None:
    """None without --like."""
    if not args.like:
        if args.since or args.until:
            raise UserError("--since and --until choose among the counts of --like")
        return None
    if args.operations is not None:
        raise UserError("--like chooses the operations itself; drop --operations")
    if args.rounds == 0:
        raise UserError("--like times each request, so it needs --rounds 1 or more")
    load = demand.read(args.like, args.since, args.until)
    shapes = args.shapes or plan.USUAL_SHAPES
    return load, plan.make(load.demands, shapes, has_agents=args.backend == SIMULATED)


def list_operations(load: demand.Load, its: plan.Plan) -> int:
    for each in load.demands:
        reason = its.left_out.get(each.name)
        print(printable(each.name + f" (left out: {reason})" * bool(reason)))
    return 0


def run(
    args: argparse.Namespace, stock: Build, change: Change, load: demand.Load, its: plan.Plan
) -> int:
    if not (stock.settings.fill or stock.settings.from_dump):
        settings = dataclasses.replace(stock.settings, fill=plan.usual_fill(load.demands))
        stock = dataclasses.replace(stock, settings=settings)
    if sys.stderr.isatty():
        print(f"Rebuilding {len(load.demands) - len(its.left_out)} operations.", file=sys.stderr)
    found = study.run(stock, change, load, its, args.rounds or study.USUAL_ROUNDS)
    if args.json:
        print(json.dumps(report.document(found), indent=2))
    else:
        print_sections(new_console(), report.sections(found, everything=args.all))
    return int(found.outcome.verdict in (WORSE, BREAKS))
