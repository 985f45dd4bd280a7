"""neutron-perf flame: py-spy flamegraphs of a live server, or of chosen requests in it."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

from neutron_perf.basics.errors import UserError, printable
from neutron_perf.basics.files import FOLDER, PATH, write_whole
from neutron_perf.basics.flags import whole, whole_number
from neutron_perf.basics.messages import warn
from neutron_perf.basics.outputs import Outputs
from neutron_perf.flame.discovery import choose_targets
from neutron_perf.flame.flamegraph import flamegraph
from neutron_perf.flame.join import join
from neutron_perf.flame.recording import record
from neutron_perf.flame.sample_files import (
    SPEEDSCOPE_FILE,
    TIMELINE_FILE,
    read_timeline,
    speedscope,
)
from neutron_perf.flame.samples import Profile, Timeline
from neutron_perf.traces.trace_reader import read_traces

SVG_FILE = "flame.svg"
MAX_SECONDS = 3600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--pid",
        type=whole_number(1, 2**22),
        nargs="+",
        action="extend",
        help="what to sample (default: every Neutron server process on this host)",
    )
    add("--list", action="store_true", help="show the processes, and sample nothing")
    add(
        "--duration",
        **whole(1, MAX_SECONDS, "SECONDS"),
        default=30,
        help="Ctrl-C ends it sooner and keeps the samples (default: %(default)s)",
    )
    add(
        "--rate",
        **whole(1, 1000),
        default=50,
        help="samples a second of each process (default: %(default)s)",
    )
    add("--pause", action="store_true", help="stop the process for each sample: exact, but slower")
    add("--all-frames", action="store_true", help="also draw library frames between Neutron's")
    add("--out", **FOLDER, help="where to write (default: a new folder under out/)")
    add = parser.add_argument_group("one request or operation").add_argument
    add("--traces", **PATH, nargs="+", help="draw only these traces' requests")
    add("--request", metavar="ID", help="only this trace id or request id")
    add("--operation", metavar="NAME", help="only this operation, such as 'GET /v2.0/ports'")
    add("--from", **FOLDER, dest="earlier", help="reuse a recording with --traces")


def run(args: argparse.Namespace) -> int:
    if args.list:
        for target in choose_targets(args.pid):
            print(f"{target.pid:>8}  {printable(target.role)}")
        return 0
    folder = args.out or Path("out", f"flame-{time.strftime('%Y%m%d-%H%M%S')}")
    _check(args, folder)
    warnings: list[str] = []

    def say(warning: str) -> None:
        warn(warning)
        warnings.append(warning)

    if args.earlier:
        profile = _join(args, read_timeline(args.earlier), say)
    else:
        profile = _record(args, folder, say)

    title = (
        args.operation or args.request or ("Traced requests" if args.traces else "Running Python")
    )
    folder.mkdir(parents=True, exist_ok=True)
    svg = flamegraph(profile, title, all_frames=args.all_frames, warnings=warnings)
    write_whole(folder / SVG_FILE, svg.encode())
    write_whole(folder / SPEEDSCOPE_FILE, speedscope({title: profile}))
    if not profile.time_us:
        warn("no sample met running Python code: the processes were idle, or waiting")
    elif profile.caution:
        warn(f"{profile.caution}; record more requests, or raise --rate")
    print(f"About {profile.samples:,} samples")
    for name in (SVG_FILE, SPEEDSCOPE_FILE):
        print(printable(str(folder / name)))
    return 0


def _check(args: argparse.Namespace, folder: Path) -> None:
    if not args.traces and (args.request or args.operation or args.earlier):
        raise UserError(
            "--request, --operation and --from need --traces, the server's trace folder"
        )
    for path in args.traces or ():
        if not path.exists():
            raise UserError(f"{path}: no such file or folder")
    Outputs().folder("--out", folder)
    if any((folder / name).exists() for name in (SVG_FILE, SPEEDSCOPE_FILE, TIMELINE_FILE)):
        raise UserError(f"{folder} holds an earlier recording; give another --out")


def _record(args: argparse.Namespace, folder: Path, say: Callable[[str], None]) -> Profile:
    options = {"seconds": args.duration, "rate": args.rate, "pause": args.pause}
    samples = record(choose_targets(args.pid), folder, say, timed=bool(args.traces), **options)
    if isinstance(samples, Profile):
        return samples
    try:
        return _join(args, samples, say)
    except UserError as error:
        raise UserError(f"{error} (the samples are kept: --from {folder})") from error


def _join(args: argparse.Namespace, timeline: Timeline, say: Callable[[str], None]) -> Profile:
    traces = read_traces(args.traces, say)
    return join(timeline, traces, say, request=args.request, operation=args.operation)
