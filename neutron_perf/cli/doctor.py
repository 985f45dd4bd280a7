"""neutron-perf doctor: checks a server's configuration."""

import argparse
import json
from collections import Counter

from neutron_perf.basics.errors import UserError, printable
from neutron_perf.basics.files import FILE, FOLDER
from neutron_perf.doctor.examine import examine


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--config-file",
        **FILE,
        nargs="+",
        action="extend",
        required=True,
        help="neutron.conf, ml2_conf.ini and any others, in the order that Neutron gets them; "
        "also uWSGI's .ini file",
    )
    add(
        "--config-dir",
        **FOLDER,
        action="append",
        default=[],
        help="a folder whose *.conf files are read after those",
    )
    add("--offline", action="store_true", help="do not contact the collectors")
    add("--strict", action="store_true", help="exit with 1 on warnings too")
    add("--json", action="store_true", help="print the notes as JSON")


def run(args: argparse.Namespace) -> int:
    files = list(args.config_file)
    for folder in args.config_dir:
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder")
        files += sorted(file for file in folder.iterdir() if file.match("[!.]*.conf"))
    notes = examine(files, offline=args.offline)
    counts = Counter(note.level for note in notes)
    if args.json:
        print(json.dumps({"format": 1, "notes": [note._asdict() for note in notes]}, indent=2))
    else:
        for note in notes:
            print(printable(f"{note.level:8} {note.subject} {note.message}"))
            if note.fix:
                print(f"{'':8} Fix: {note.fix}")
        print(f"\nProblems: {counts['problem']}. Warnings: {counts['warning']}.")
    return int(bool(counts["problem"] or (args.strict and counts["warning"])))
