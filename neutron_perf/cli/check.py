"""neutron-perf check: runs the regression suite on a Neutron."""

import argparse
import dataclasses
from pathlib import Path

from pytest import ExitCode

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.files import FILE, FOLDER
from neutron_perf.basics.flags import whole
from neutron_perf.basics.outputs import Outputs
from neutron_perf.lab import LabSettings, flags, releases
from neutron_perf.testing.counted_lab import CountedLab
from neutron_perf.testing.suite import bisecting, runner
from neutron_perf.testing.suite.check import check
from neutron_perf.trial import merge_base

MAX_REPEATS = 1000
LIMITS_ONLY = (
    "Only the limits on growth were checked, because the shipped baselines are for an empty lab.\n"
    "Record baselines for this fill with --update --baselines DIR, then check with --baselines DIR."
)
NO_BASELINES = (
    "Only the limits on growth were checked: this Neutron has no baselines, and no Git history.\n"
    "Record baselines with --update --baselines DIR, then check with --baselines DIR."
)
UNCHANGED = (
    "Only the limits on growth were checked: Neutron's code is the same as at the merge base, {}.\n"
    "To compare with an earlier commit, give --against REVISION."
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
    add(
        "--against",
        metavar="REVISION",
        help="compare with the commit where the checkout branched from this one "
        "(default on a release with no baselines: its upstream branch)",
    )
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
    if args.against and (args.baselines or args.update or args.bisect):
        raise UserError("--against takes no --baselines, --update or --bisect")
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
    if args.baselines or args.update:
        return _check(suite, args)
    neutron = releases.find(settings)
    if not args.against and merge_base.has_baselines(neutron, suite):
        return _check(suite, args)
    if args.against or neutron.commit:
        return _check_against_merge_base(suite, args, settings, neutron.folder)
    suite.limits_only = True
    return _check(suite, args, NO_BASELINES)


def _check_against_merge_base(
    suite: runner.SuiteRun, args: argparse.Namespace, settings: LabSettings, checkout: Path
) -> int:
    base = merge_base.find(checkout, args.against)
    suite.limits_only = not merge_base.is_changed(checkout, base)
    if suite.limits_only:
        return _check(suite, args, UNCHANGED.format(base[:12]))
    print(f"Recording baselines at the merge base, {base[:12]}.", flush=True)
    options = ["-q", "--tb=no", "-rf", *(["-k", args.words] if args.words else [])]
    with merge_base.baselines(settings, checkout, base, options) as folder:
        print(f"\nComparing {checkout} with {base[:12]}.", flush=True)
        accept = "record your own with --update --baselines DIR, and check with --baselines DIR"
        return _check(dataclasses.replace(suite, baselines=folder, how_to_update=accept), args)


def _check(suite: runner.SuiteRun, args: argparse.Namespace, why_limits: str = LIMITS_ONLY) -> int:
    status = check(suite, _pytest_options(args), args.repeat, args.out)
    if suite.limits_only:
        print(why_limits)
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
