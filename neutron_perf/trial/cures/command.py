"""What `try --finding` and `audit --try` share."""

import argparse
import dataclasses
import json
import re
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.files import FOLDER, write_whole
from neutron_perf.basics.outputs import Outputs
from neutron_perf.explaining.finding import TRIABLE_NAME, Finding
from neutron_perf.lab import LabSettings, config
from neutron_perf.lab.settings import OVN, SIMULATED
from neutron_perf.render.sections import Text
from neutron_perf.render.terminal import new_console, print_blocks, print_sections
from neutron_perf.trial.change import Build, Change, apply
from neutron_perf.trial.cures import handing_over
from neutron_perf.trial.cures.candidate import Lead
from neutron_perf.trial.cures.search import NONE, Search
from neutron_perf.trial.requests import standard
from neutron_perf.trial.requests.model import Scene
from neutron_perf.trial.scratch import scratch_folder

MAX_OPERATION_LENGTH = 300
_OTHER_CHANGES = ("diff", "against", "patched", "only", "skip", "set", "release", "like")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("a finding, for which it writes the changes").add_argument
    add("--finding", metavar="NAME", help="a relationship or column, such as Port.fixed_ips")
    add("--seen-in", metavar="OPERATION", help="the finding's operation, such as 'GET /v2.0/ports'")
    add("--out", **FOLDER, help="where to write the diff (default: a new folder under out/)")


def is_asked_for(args: argparse.Namespace) -> bool:
    return args.finding is not None or args.seen_in is not None or args.out is not None


def try_finding(args: argparse.Namespace, settings: LabSettings, scenes: Sequence[Scene]) -> int:
    lead = _lead(args)
    folder = args.out or Path("out", time.strftime("try-%Y%m%d-%H%M%S"))
    Outputs().folder("--out", folder)
    base = Change(
        checkout=args.source, patched=args.base_patched, config=config.assigned(args.base_set)
    )
    with scratch_folder() as scratch:
        stock = apply(Build(settings), base, Path(scratch, "stock"))
        search = Search(stock, _every_scene(settings), scenes, args.rounds or 0, _tell)
        [cure] = search.cures([lead])
    if cure.problem:
        raise UserError(cure.problem)
    diff = handing_over.write(cure, folder)
    if args.json:
        print(json.dumps(handing_over.document(cure, diff), indent=2))
    else:
        print_sections(new_console(), [handing_over.section(cure, diff)])
    return int(cure.status == NONE)


def _lead(args: argparse.Namespace) -> Lead:
    name, operation = (args.finding or "").strip(), " ".join((args.seen_in or "").split())
    if args.out and not (name or operation):
        raise UserError("--out names the folder for the diff that --finding writes")
    if not (name and operation):
        raise UserError("give both --finding and --seen-in, as `explain` prints them")
    if not TRIABLE_NAME.fullmatch(name):
        raise UserError(f"--finding takes a name like Port.fixed_ips or ports.name, not {name!r}")
    if len(operation) > MAX_OPERATION_LENGTH or re.search(r"\}\{", operation):
        raise UserError("--seen-in takes an operation, such as 'GET /v2.0/ports'")
    if other := next((flag for flag in _OTHER_CHANGES if getattr(args, flag, None)), None):
        raise UserError(f"--finding writes the changes itself, so it does not go with --{other}")
    return Lead(name, operation)


def flags_for(settings: LabSettings) -> tuple[str, ...]:
    """They give `try` the Neutron of a lab. Its database and options may hold passwords."""
    values = {
        "--base-release": settings.release,
        "--python": settings.python,
        "--source": settings.source,
        "--backend": settings.backend == OVN and OVN,
    }
    words = [word for flag, value in values.items() if value for word in (flag, str(value))]
    return (*words, *["--base-patched"] * settings.patched)


def try_findings(
    findings: Iterable[Finding], settings: LabSettings, folder: Path, *, to_stderr: bool
) -> None:
    """`settings` are those of the lab that showed them."""
    console = new_console(stderr=to_stderr)
    named = ((each.declaration, each.operation) for each in findings if each.try_command)
    leads = list(dict.fromkeys(Lead(its.name, operation) for its, operation in named if its))
    if not leads:
        print_blocks(console, [Text(""), Text("No finding has a cure that `try` can write.")])
        return
    # A trial runs in one process, on data of its own.
    kept = ("release", "python", "database", "backend", "service_plugins", "extension_drivers")
    own = dataclasses.replace(LabSettings(), **{name: getattr(settings, name) for name in kept})
    base = Change(checkout=settings.source, patched=settings.patched, config=settings.config)
    with scratch_folder() as scratch:
        stock, scenes = apply(Build(own), base, Path(scratch, "stock")), _every_scene(own)
        cures = Search(stock, scenes, scenes, tell=_tell).cures(leads)
    written = [(cure, handing_over.write(cure, folder)) for cure in cures]
    folder.mkdir(exist_ok=True)
    documents = [handing_over.document(*each) for each in written]
    write_whole(folder / "cures.json", json.dumps(documents, indent=1).encode())
    print_sections(console, [handing_over.section(*each) for each in written])


def _every_scene(settings: LabSettings) -> list[Scene]:
    return standard.scenes(has_agents=settings.backend == SIMULATED)


def _tell(progress: str) -> None:
    if sys.stderr.isatty():
        print(progress, file=sys.stderr)
