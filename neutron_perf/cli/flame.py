"""neutron-perf flame: py-spy flamegraphs of a live server, of its requests, or of its past."""

import argparse
import contextlib
import queue
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from neutron_perf.basics import times
from neutron_perf.basics.errors import UserError, printable
from neutron_perf.basics.files import FOLDER, PATH, write_whole
from neutron_perf.basics.flags import whole, whole_number
from neutron_perf.basics.messages import warn
from neutron_perf.basics.outputs import Outputs
from neutron_perf.flame.discovery import Lookout, choose_targets
from neutron_perf.flame.flamegraph import flamegraph
from neutron_perf.flame.join import join
from neutron_perf.flame.operations import matches, no_such_operation, operation_of
from neutron_perf.flame.past import between, read_past
from neutron_perf.flame.pyroscope import FOLDED_FILE, Pyroscope, folded
from neutron_perf.flame.recording import record
from neutron_perf.flame.sample_files import (
    SPEEDSCOPE_FILE,
    TIMELINE_FILE,
    read_timeline,
    speedscope,
)
from neutron_perf.flame.samples import Profile, Timeline, heading
from neutron_perf.flame.service import Service
from neutron_perf.flame.spy import program
from neutron_perf.flame.store import DEFAULT_STORE, StoreWriter
from neutron_perf.results.stopping import on_stop_signal
from neutron_perf.traces.trace_reader import read_traces

SVG_FILE = "flame.svg"
SECONDS, MAX_SECONDS = 30, 3600
RATE, KEEPING_RATE = 50, 1
ROUND_SECONDS, STORE_MB = 30, 256
# By way of working: what it is called, and the flags that only some of the ways take.
LIVE, KEEP, PAST = "a live recording", "--keep", "a past window"
FLAGS = {
    LIVE: "pid list duration rate pause all_frames out traces request operation earlier",
    KEEP: "pid list rate store every max_mb pyroscope",
    PAST: "all_frames out operation store since until against",
}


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
        help=f"Ctrl-C ends it sooner and keeps the samples (default: {SECONDS})",
    )
    add(
        "--rate",
        **whole(1, 1000),
        help=f"samples a second of each process (default: {RATE}, or {KEEPING_RATE} with --keep)",
    )
    add("--pause", action="store_true", help="stop the process for each sample: exact, but slower")
    add("--all-frames", action="store_true", help="also draw library frames between Neutron's")
    add("--out", **FOLDER, help="where to write (default: a new folder under out/)")
    add = parser.add_argument_group("one request or operation").add_argument
    add("--traces", **PATH, nargs="+", help="draw only these traces' requests")
    add("--request", metavar="ID", help="only this trace id or request id")
    add("--operation", metavar="NAME", help="only this row of `top`, such as 'GET /v2.0/ports'")
    add("--from", **FOLDER, dest="earlier", help="reuse a recording with --traces")
    add = parser.add_argument_group("the service that keeps samples").add_argument
    add("--keep", action="store_true", help="sample until stopped, into the store")
    add("--store", **FOLDER, nargs="+", action="extend", help=f"(default: {DEFAULT_STORE})")
    add("--max-mb", **whole(1, 2**20), help=f"the store's cap (default: {STORE_MB})")
    add("--every", **whole(1, 300, "SECONDS"), help=f"write so often (default: {ROUND_SECONDS})")
    add("--pyroscope", metavar="URL", help="also send the samples there: http://HOST:4040")
    add = parser.add_argument_group("a past window, from the store").add_argument
    add("--since", metavar="TIME", help=f"{times.HELP} (default: 1h)")
    add("--until", metavar="TIME", help="(default: now)")
    add(
        "--against",
        nargs="?",
        const=times.PREVIOUS,
        metavar="DURATION",
        help="compare with the same window this much earlier, such as 7d (alone: just before it)",
    )


def run(args: argparse.Namespace) -> int:
    way = _way_of(args)
    if args.list:
        for target in Lookout(args.pid or ()).servers() if args.keep else choose_targets(args.pid):
            print(f"{target.pid:>8}  {printable(target.role)}")
        return 0
    if way == KEEP:
        return _keep(args)
    folder = args.out or Path("out", f"flame-{time.strftime('%Y%m%d-%H%M%S')}")
    _check(args, folder)
    warnings: list[str] = []

    def say(warning: str) -> None:
        warn(warning)
        warnings.append(warning)

    before = None
    title = (
        args.operation or args.request or ("Traced requests" if args.traces else "Running Python")
    )
    if way == PAST:
        profile, before, when = _past(args, say)
        title = f"{title}, {when}"
        print(printable(title))
    elif args.earlier:
        profile = _join(args, read_timeline(args.earlier), say)
    else:
        profile = _record(args, folder, say)

    folder.mkdir(parents=True, exist_ok=True)
    svg = flamegraph(profile, title, before=before, all_frames=args.all_frames, warnings=warnings)
    profiles = {title: profile} | ({"The earlier window": before} if before else {})
    write_whole(folder / SVG_FILE, svg.encode())
    write_whole(folder / SPEEDSCOPE_FILE, speedscope(profiles))
    milliseconds = ((stack, round(us / 1000)) for stack, us in profile.time_us.items())
    write_whole(folder / FOLDED_FILE, folded(milliseconds))
    if not profile.time_us:
        warn("no sample met running Python code: the processes were idle, or waiting")
    elif profile.caution:
        cure = "take a longer window" if way == PAST else "record more requests, or raise --rate"
        warn(f"{profile.caution}; {cure}")
    print(f"About {profile.samples:,} samples")
    for name in (SVG_FILE, SPEEDSCOPE_FILE):
        print(printable(str(folder / name)))
    return 0


def _way_of(args: argparse.Namespace) -> str:
    every = dict.fromkeys(" ".join(FLAGS.values()).split())
    given = [name for name in every if getattr(args, name) not in (None, False)]
    is_past = not {"store", "since", "until", "against"}.isdisjoint(given)
    way = KEEP if args.keep else PAST if is_past else LIVE
    for name in given:
        if name not in FLAGS[way].split():
            flag = "--from" if name == "earlier" else f"--{name.replace('_', '-')}"
            ways = " or ".join(each for each, flags in FLAGS.items() if name in flags.split())
            raise UserError(f"{flag} goes with {ways}, not with {way}")
    return way


def _keep(args: argparse.Namespace) -> int:
    folder, *others = args.store or [DEFAULT_STORE]
    if others:
        raise UserError("--keep writes to one --store")
    pyroscope = None if args.pyroscope is None else Pyroscope(args.pyroscope)
    lookout = Lookout(args.pid or ())
    program()
    Outputs().folder("--store", folder)
    stops: queue.SimpleQueue[int] = queue.SimpleQueue()

    def wait(seconds: float) -> bool:
        with contextlib.suppress(queue.Empty):
            return bool(stops.get(timeout=seconds))
        return False

    with (
        contextlib.closing(StoreWriter(folder, (args.max_mb or STORE_MB) * 2**20)) as store,
        on_stop_signal(lambda number, frame: stops.put(number)),
    ):
        rate, seconds = args.rate or KEEPING_RATE, args.every or ROUND_SECONDS
        warn(f"Keeping samples in {folder}; Ctrl-C stops")
        Service(lookout, store, warn, rate=rate, seconds=seconds, pyroscope=pyroscope).run(wait)
    if lookout.has_outlived_roots:
        warn("the processes that --pid named have ended")
    return 0


def _past(
    args: argparse.Namespace, say: Callable[[str], None]
) -> tuple[Profile, Profile | None, str]:
    """The window's samples, the earlier window's, and their times in words."""
    now = time.time()
    since, until, against = times.parse_past(args.since, args.until, args.against, now)
    stores = args.store or [DEFAULT_STORE]
    past = read_past(stores, (since, until), args.operation, now)
    for warning in past.warnings:
        say(warning)
    before, when, known = None, between(past.period), past.operations
    if against:
        earlier = read_past(stores, (since - against, until - against), args.operation, now)
        for warning in earlier.warnings:
            say(f"in the earlier window, {warning}")
        if (shared := earlier.period[1] - past.period[0]) >= 1:
            say(f"the two windows overlap by {times.format_duration(shared)}")
        before, known = earlier.scaled_to(past), known + earlier.operations
        when += f", against {between(earlier.period).removeprefix('from ')}"
    _check_operation(args.operation, known)
    return past.profile, before, when


def _check_operation(pattern: str | None, known: Counter[str]) -> None:
    if pattern is not None and not any(matches(name, pattern) for name in known):
        raise no_such_operation(pattern, [name for name, _ in known.most_common()])


def _check(args: argparse.Namespace, folder: Path) -> None:
    if not args.traces and (args.request or args.earlier):
        raise UserError("--request and --from need --traces, the server's trace folder")
    for path in args.traces or ():
        if not path.exists():
            raise UserError(f"{path}: no such file or folder")
    Outputs().folder("--out", folder)
    if any((folder / name).exists() for name in (SVG_FILE, SPEEDSCOPE_FILE, TIMELINE_FILE)):
        raise UserError(f"{folder} holds an earlier recording; give another --out")


def _record(args: argparse.Namespace, folder: Path, say: Callable[[str], None]) -> Profile:
    options = {"seconds": args.duration or SECONDS, "rate": args.rate or RATE, "pause": args.pause}
    samples = record(choose_targets(args.pid), folder, say, timed=bool(args.traces), **options)
    if isinstance(samples, Profile):
        return samples if args.operation is None else _narrowed(samples, args.operation)
    try:
        return _join(args, samples, say)
    except UserError as error:
        raise UserError(f"{error} (the samples are kept: --from {folder})") from error


def _narrowed(whole: Profile, pattern: str) -> Profile:
    profile, known = Profile(whole.rate), Counter[str]()
    for (role, *stack), time_us in whole.time_us.items():
        operation, below = operation_of(tuple(stack))
        known[operation] += time_us
        if matches(operation, pattern):
            profile.time_us[(role, heading(operation), *below)] += time_us
    _check_operation(pattern, known)
    return profile


def _join(args: argparse.Namespace, timeline: Timeline, say: Callable[[str], None]) -> Profile:
    traces = read_traces(args.traces, say)
    return join(timeline, traces, say, request=args.request, operation=args.operation)
