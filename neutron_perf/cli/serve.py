"""neutron-perf serve: keeps the lab's Neutron in the foreground."""

import argparse
import contextlib
import dataclasses
import secrets
import signal
import sys
import time

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.files import FOLDER
from neutron_perf.basics.flags import fraction, whole
from neutron_perf.basics.outputs import Outputs
from neutron_perf.lab import Jaeger, Lab, LabSettings, flags
from neutron_perf.lab.config import IN_FULL, NO_SLOW_TRACES, merge
from neutron_perf.lab.services import rally
from neutron_perf.lab.serving import TraceLinks, instructions

NEUTRON_PORT = 9696
POLL_SECONDS = 0.5
NEED_THE_PLUGIN = ("traces", "counters", "sample_rate", "export", "jaeger", "rally")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--port",
        **whole(0, 65535),
        default=NEUTRON_PORT,
        help="on 127.0.0.1; 0 takes a free one (default: %(default)s)",
    )
    add("--traces", **FOLDER, help="keep traces here; otherwise they go at the end")
    add("--counters", **FOLDER, help="keep the counters here, for `top`")
    add(
        "--sample-rate",
        type=fraction(1),
        metavar="SHARE",
        help="share of requests to trace (default: 1, or 0 with --rally)",
    )
    add(
        "--no-plugin",
        action="store_true",
        help="leave out neutron-perf's plugin, driver and agent extension",
    )
    add("--os-profile", metavar="KEY", help="turn OSProfiler on, with this HMAC key")
    add("--keystone", action="store_true", help="authenticate with a real Keystone; installed once")
    add(
        "--rally",
        action="store_true",
        help="also set up Rally, so that each iteration is a trace; implies --keystone",
    )
    flags.add_arguments(parser)


def lab_settings(args: argparse.Namespace, jaeger: Jaeger | None) -> LabSettings:
    rate, config = args.sample_rate, IN_FULL
    if rate is None and args.rally:  # Its set-up and clean-up would bury its iterations' traces.
        rate, config = 0.0, merge(IN_FULL, NO_SLOW_TRACES)
    settings = flags.settings(
        args,
        jaeger,
        port=args.port,
        plugin=not args.no_plugin,
        trace_folder=args.traces,
        counters=args.counters,
        sample_rate=1.0 if rate is None else rate,
        osprofiler_key=args.os_profile or (secrets.token_hex(16) if args.rally else None),
        background_workers=not args.allow_database_changes,  # they would change it unasked
        keystone=args.keystone or args.rally,
    )
    if args.no_plugin:
        return settings
    return dataclasses.replace(settings, config=merge(config, settings.config))


def run(args: argparse.Namespace) -> int:
    flags.settings(args)  # Refuses bad flags before anything is started.
    for name in NEED_THE_PLUGIN if args.no_plugin else ():
        if getattr(args, name):
            raise UserError(f"--{name.replace('_', '-')} needs the plugin; drop --no-plugin")
    Outputs().folder("--traces", args.traces)
    Outputs().folder("--counters", args.counters)
    # SIGINT too, because a shell starts a background job with that signal ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    with flags.jaeger(args) as jaeger:
        settings = lab_settings(args, jaeger)
        if sys.stderr.isatty():
            print("Starting Neutron...", end="\r", file=sys.stderr, flush=True)
        with Lab(settings) as lab, contextlib.suppress(KeyboardInterrupt):
            links = TraceLinks(lab.trace_folder, jaeger) if jaeger else None
            rally_command = rally.prepare(lab) if args.rally else None
            print(instructions(lab, jaeger, rally_command), flush=True)
            while True:
                time.sleep(POLL_SECONDS)
                lab.check()
                if links:
                    links.print_new()
    return 0
