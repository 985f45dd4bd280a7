"""neutron-perf check: runs the regression suite on a Neutron."""

import argparse
from pathlib import Path

from pytest import ExitCode

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.files import FILE, FOLDER
from neutron_perf.basics.flags import whole
from neutron_perf.basics.outputs import Outputs
from neutron_perf.lab import LabSettings, flags
from neutron_perf.testing.counted_lab import CountedLab
from neutron_perf.testing.suite import bisecting, runner
from neutron_perf.testing.suite.check import check

MAX_REPEATS = 1000
LIMITS_ONLY = (
    "Only the limits on growth were checked, because the shipped baselines are for an empty lab.\n"
    "Record baselines for this fill with --update --baselines DIR, then check with --baselines DIR."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = flags.add_neutron_choice(parser)
    add = group.add_argument
    add("--database", metavar="URL", help="a MariaDB or MySQL server, in the place of SQLite")
    flags.add_backend(group)
    flags.add_fill(group)
    flags.add_dump(group)

    add = parser.add_argument_group("baselines").add_argument
    add("--baselines", **FOLDER, help="your own, in the place of the shipped ones")
    add("--update", action="store_true", help="record the baselines")
    add("--exact", action="store_true", help="fail also on less than a baseline")

    add = parser.add_argument
    add("-k", dest="words", metavar="WORDS", help="only the tests that match, as in pytest")
    add("--repeat", **whole(1, MAX_REPEATS), default=1, help="run the suite N times on one boot")
    add("--junit", **FILE, help="write JUnit XML")
    add("--out", **FOLDER, help="write a run folder, for compare and explain")
    add(
        "--bisect",
        action="store_true",
        help="for `git bisect run`: check this folder; exit 125 if the commit cannot be tested",
    )


def run(args: argparse.Namespace) -> int:
    if args.bisect:
        if args.update or args.out:
            raise UserError("--bisect runs once for each commit; it takes no --update or --out")
        args.source = args.source or Path.cwd()
    outputs = Outputs([args.from_dump])
    outputs.run_folder("--out", args.out)
    outputs.folder("--baselines", args.baselines if args.update else None)
    outputs.file("--junit", args.junit, in_place=True)
    baselines = _baselines_folder(args)
    settings = LabSettings(
        **{name: getattr(args, name) for name in ("source", "release", "python", "patched")},
        backend=args.backend or LabSettings.backend,
        database=args.database,
        fill=args.fill,
        from_dump=args.from_dump,
    )
    own = args.baselines or ("DIR" if args.source or args.python else None)
    how_to_update = "run this command with --update" + (f" --baselines {own}" if own else "")
    suite = runner.SuiteRun(CountedLab(settings), baselines, args.update, how_to_update)
    suite.limits_only = bool(args.fill) and args.baselines is None
    if args.bisect:
        return bisecting.verdict(suite, args.source, lambda: _check(suite, args))
    return _check(suite, args)


def _check(suite: runner.SuiteRun, args: argparse.Namespace) -> int:
    status = check(suite, _pytest_options(args), args.repeat, args.out)
    if suite.limits_only:
        print(LIMITS_ONLY)
    if status == ExitCode.NO_TESTS_COLLECTED:
        raise UserError(f"no test matches -k {args.words!r}")
    return int(status) if status in (ExitCode.OK, ExitCode.TESTS_FAILED) else UserError.exit_status


def _baselines_folder(args: argparse.Namespace) -> Path:
    if args.baselines is None:
        if args.update and args.fill:
            raise UserError("the shipped baselines are for an empty lab; give --baselines DIR")
        if args.update and (args.source or args.python):
            raise UserError("the shipped baselines are for releases; give yours --baselines DIR")
        return runner.FOLDER
    folder: Path = args.baselines.absolute()
    if args.update:
        folder.mkdir(parents=True, exist_ok=True)
    if not folder.is_dir():
        raise UserError(f"{args.baselines} is not a folder; --update records baselines there")
    return folder


def _pytest_options(args: argparse.Namespace) -> list[str]:
    options = ["--tb=short", "-q" if args.repeat > 1 else "-v"]
    if args.words:
        options += ["-k", args.words]
    if args.junit:
        options.append(f"--junitxml={args.junit}")
    if args.exact:
        options.append("-Werror::neutron_perf.testing.baselines.BaselineWarning")
    return options
