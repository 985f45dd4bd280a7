"""The flags of `run trunk`, and the plan that they give."""

import argparse
import re

from neutron_perf.cli.lab_options import whole_number
from neutron_perf.workloads.trunk import MAX_SIZE, WORKFLOWS, Plan

DEFAULT_SIZES = "1,4,16,32"
MAX_SIZES = 64
MAX_REPEATS = 100
BATCHES = 8  # as in the published study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the trunk workload").add_argument
    add(
        "--sizes",
        type=_sizes,
        default=DEFAULT_SIZES,
        metavar="N,N",
        help=f"numbers of subports, up to {MAX_SIZE} (default: %(default)s)",
    )
    add(
        "--batch",
        type=whole_number(1, MAX_SIZE),
        metavar="N",
        help="subports in each batch (default: an eighth of the largest size)",
    )
    add(
        "--workflows",
        type=_workflows,
        default=list(WORKFLOWS),
        metavar="A,B",
        help=f"which of {', '.join(WORKFLOWS)} to run (default: all)",
    )
    add(
        "--repeats",
        type=whole_number(1, MAX_REPEATS),
        default=3,
        metavar="N",
        help="measurements of the add and of each list at each size (default: %(default)s)",
    )


def plan(args: argparse.Namespace) -> Plan:
    largest = args.sizes[-1]
    batch = min(args.batch or max(largest // BATCHES, 1), largest)
    return Plan(sizes=args.sizes, batch=batch, repeats=args.repeats, workflows=args.workflows)


def _sizes(text: str) -> list[int]:
    words = text.replace(",", " ").split() or [text]
    for word in words:
        if re.fullmatch(r"0\d\d", word):
            raise argparse.ArgumentTypeError(f"commas part the sizes; write 1,{word} as 1{word}")
    sizes = sorted(set(map(whole_number(1, MAX_SIZE), words)))
    if len(sizes) > MAX_SIZES:
        raise argparse.ArgumentTypeError(f"at most {MAX_SIZES} sizes, not {len(sizes)}")
    return sizes


def _workflows(text: str) -> list[str]:
    names = text.lower().replace(",", " ").split() or [text]
    for name in names:
        if name not in WORKFLOWS:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(WORKFLOWS)}")
    return [name for name in WORKFLOWS if name in names]
