"""How `explain` and `audit` show findings, and leave out the accepted ones."""

import argparse
import json

from rich.console import Console

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.files import FILE
from neutron_perf.basics.messages import warn
from neutron_perf.basics.outputs import Outputs
from neutron_perf.basics.words import counted
from neutron_perf.explaining.accepted import (
    DEFAULT_FILE,
    Acceptance,
    add_accepted,
    read_accepted,
    unaccepted_faults,
)
from neutron_perf.explaining.detectors import DETECTORS
from neutron_perf.explaining.explanation import Explanation
from neutron_perf.explaining.finding import Finding
from neutron_perf.explaining.report.findings import by_cause, print_findings
from neutron_perf.explaining.report.profile import slow_request_sections
from neutron_perf.render.sections import Text
from neutron_perf.render.terminal import print_blocks, print_sections

_KINDS = [detector.KIND.name for detector in DETECTORS]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("findings").add_argument
    add(
        "--json",
        action="store_true",
        help="print the findings and tables as JSON, and nothing else",
    )
    add("--all", action="store_true", help="show every finding and row, not the worst ten")
    add("-v", "--verbose", action="store_true", help="show whole statements, plans and stacks")
    add(
        "--check",
        action="store_true",
        help="exit 1 on an unaccepted finding, lost spans or counts that are not known",
    )
    add("--accepted", **FILE, help=f"findings to leave out (default: {DEFAULT_FILE}, if it exists)")
    add(
        "--accept",
        type=_numbers,
        metavar="N,N|all",
        help="add the findings with these numbers to that file",
    )


def read_acceptances(args: argparse.Namespace, outputs: Outputs) -> list[Acceptance]:
    """Call this before the work, so that a mistake in the file costs no wait."""
    file = args.accepted or DEFAULT_FILE
    if args.accept is not None:
        outputs.file("--accepted", file)
    must_exist = args.accepted and args.accept is None
    return read_accepted(file, _KINDS) if must_exist or file.exists() else []


def report(
    console: Console,
    explanation: Explanation,
    accepted: list[Acceptance],
    args: argparse.Namespace,
    **tables: object,
) -> int:
    """Drops the accepted findings from the explanation, prints the rest, and gives the status.

    `tables` are further keys of the JSON.
    """
    file = args.accepted or DEFAULT_FILE
    found = explanation.findings
    explanation.findings = [each for each in found if unaccepted_faults(each, accepted)]
    if args.accept is not None:
        causes = by_cause(explanation.findings)
        numbers = args.accept or range(1, len(causes) + 1)
        if max(numbers, default=0) > len(causes):
            raise UserError(f"--accept {max(numbers)}: there are only {len(causes)} findings")
        add_accepted(file, (finding for number in numbers for finding in causes[number - 1]))
        warn(f"added {counted(len(numbers), 'finding')} to {file}")
        accepted = read_accepted(file, _KINDS)

    hidden = _leave_out(explanation, found, accepted)
    if args.json:
        print(json.dumps(explanation.to_json() | {"accepted": hidden} | tables, indent=1))
    else:
        print_findings(console, explanation, None if args.all else 10, details=args.verbose)
        if hidden:
            print_blocks(
                console, [Text(""), Text(f"Left out: {hidden} accepted in {file}.", "aside")]
            )
        print_sections(console, slow_request_sections(explanation, None if args.all else 3))
    for warning in explanation.warnings:
        warn(warning)
    if hidden:  # for the page
        explanation.warnings.append(f"{counted(hidden, 'finding')} left out as accepted in {file}")
    return 1 if args.check and (explanation.findings or explanation.is_incomplete) else 0


def _leave_out(explanation: Explanation, found: list[Finding], accepted: list[Acceptance]) -> int:
    """Gives the number of causes that were left out, in some operation or in all."""
    left_out: list[Finding] = []
    explanation.findings = []
    for finding in found:
        faults = unaccepted_faults(finding, accepted)
        (explanation.findings if faults else left_out).append(finding)
        if faults and faults != finding.faults:
            finding.summary += f". In this function, not accepted: {', '.join(sorted(faults))}"
    return len(by_cause(left_out))


def _numbers(text: str) -> list[int]:
    """An empty list stands for all."""
    if text.lower() == "all":
        return []
    words = text.replace(",", " ").split()
    if not words or not all(word.isdecimal() and int(word[:9]) > 0 for word in words):
        raise argparse.ArgumentTypeError(f"{text!r} is neither `all` nor findings' numbers")
    return sorted(set(map(int, words)))
