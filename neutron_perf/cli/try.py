"""neutron-perf try: runs the same requests without and with a change, and gives a verdict."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.files import FILE, FOLDER, PATH
from neutron_perf.basics.flags import some_of, whole
from neutron_perf.lab import LabSettings, config, flags
from neutron_perf.lab.settings import OVN, SIMULATED
from neutron_perf.render.terminal import new_console, print_sections
from neutron_perf.trial import diffs, report
from neutron_perf.trial.change import Build, Change, apply, edited_files
from neutron_perf.trial.cures import command as cures
from neutron_perf.trial.like import command as like
from neutron_perf.trial.requests import standard
from neutron_perf.trial.requests.model import Scene, narrowed
from neutron_perf.trial.requests.shapes import SHAPES
from neutron_perf.trial.scratch import scratch_folder
from neutron_perf.trial.trying import try_changes
from neutron_perf.trial.verdict import BREAKS, WORSE

MAX_ROUNDS = 20
OPTION: dict[str, Any] = {
    "type": flags._assignment,
    "action": "append",
    "default": [],
    "metavar": "SECTION.OPTION=VALUE",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the change; several flags make one change").add_argument
    add("--diff", **FILE, action="append", default=[], help="a unified diff; may be repeated")
    add("--source", **FOLDER, help="the edits in this Git checkout of Neutron")
    add("--against", metavar="REV", help="with --source, all since this revision (default: HEAD)")
    add("--patched", action="store_true", help="our speed-ups")
    add("--only", default="", metavar="LIST", help="with --patched, these, such as 1,10-14")
    add("--skip", default="", metavar="LIST", help="with --patched, not these")
    add("--set", **OPTION, help="a Neutron option; may be repeated")
    add("--release", metavar="N", help="Neutron 26 to 29, or one such as 28.0.1; installed once")

    cures.add_arguments(parser)

    both = parser.add_argument_group("what both sides have")
    add = both.add_argument
    add("--base-release", metavar="N", help="this release, in the place of the installed one")
    add("--base-patched", action="store_true", help="all our speed-ups")
    add("--base-set", **OPTION, help="a Neutron option; may be repeated")
    add("--python", **PATH, help="the Python of an environment with Neutron")
    add("--backend", choices=(SIMULATED, OVN), default=SIMULATED, help="what wires ports")
    add("--database", metavar="URL", help="a MariaDB server, in the place of SQLite")
    flags.add_fill(both)
    flags.add_dump(both)

    add = parser.add_argument_group("the requests").add_argument
    add("--operations", metavar="A,B", help="only these, such as 'create port,*router*'")
    add("--shapes", **some_of(SHAPES).metadata["keywords"])
    add("--rounds", **whole(0, MAX_ROUNDS), help="time them N more times, untraced")
    add("--list", action="store_true", help="name the operations, and run nothing")
    like.add_arguments(parser)

    add = parser.add_argument
    add("--all", action="store_true", help="print every operation, difference and line")
    add("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    cloud = like.prepare(args)
    if cloud and args.list:
        return like.list_operations(*cloud)
    scenes = _scenes(args)
    if args.list:
        names = {request.operation for scene in scenes for request in scene.requests} - {""}
        print(*sorted(names), sep="\n")
        return 0
    settings = LabSettings(
        release=args.base_release,
        python=args.python,
        backend=args.backend,
        database=args.database,
        fill=args.fill,
        from_dump=args.from_dump,
    )
    if cures.is_asked_for(args):
        if cloud:
            raise UserError("--like tries a change: give it the finding's diff, as --diff")
        return cures.try_finding(args, settings, scenes)
    change = _change(args)
    has_history = args.source and (args.against or (args.source / ".git").exists())
    base = Change(
        checkout=args.source,
        revision=(args.against or "HEAD") if has_history else None,
        patched=args.base_patched,
        config=config.assigned(args.base_set),
    )
    with scratch_folder() as scratch:
        stock = apply(Build(settings), base, Path(scratch, "stock"))
        if cloud:
            return like.run(args, stock, change, *cloud)
        if sys.stderr.isatty():
            count = sum(len(scene.requests) for scene in scenes)
            print(f"Sending {count} requests, without and with the change.", file=sys.stderr)
        [outcome] = try_changes(stock, [change], scenes, rounds=args.rounds or 0)
    if args.json:
        print(json.dumps(report.document(outcome), indent=2))
    else:
        print_sections(new_console(), report.sections(outcome, everything=args.all))
    return int(outcome.verdict in (WORSE, BREAKS))


def _scenes(args: argparse.Namespace) -> list[Scene]:
    scenes = standard.scenes(args.shapes or SHAPES, has_agents=args.backend == SIMULATED)
    if args.operations is None:
        return scenes
    return narrowed(scenes, [each for each in args.operations.split(",") if each.strip()] or [""])


def _change(args: argparse.Namespace) -> Change:
    if (args.only or args.skip) and not args.patched:
        raise UserError("--only and --skip choose among the patches of --patched")
    if args.against and not args.source:
        raise UserError("--against needs --source, the checkout that has that revision")
    if args.base_patched and (args.patched or args.source or args.release):
        raise UserError("--base-patched goes only with --diff and --set")
    if args.source and args.release:
        raise UserError("--source is a Neutron already; --base-release chooses its libraries")
    if not (args.diff or args.patched or args.set or args.release):
        if args.like and not args.source:
            return Change()
        if not args.source:
            raise UserError(
                "name a change: --diff, --source, --patched, --set, --release or --finding"
            )
        if not any(map(diffs.runs_in_server, edited_files(args.source, args.against or "HEAD"))):
            raise UserError(
                f"{args.source} has no edits to the server since {args.against or 'HEAD'}; "
                "to try commits, name the one before them, as with --against HEAD~1"
            )
    return Change(
        release=args.release,
        checkout=args.source,
        patched=args.patched,
        only=args.only,
        skip=args.skip,
        diffs=args.diff,
        config=config.assigned(args.set),
    )
