"""The command that applies our patches: python -m neutron_perf.lab.patching"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from neutron_perf.patching import applying, report


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m neutron_perf.lab.patching",
        description="Patch Neutron in place, and the libraries that the same folder holds. "
        "Each package gets all of the chosen patches or none.",
    )
    add = parser.add_argument
    add("folder", type=Path, help="the folder that holds neutron/")
    add("--series", type=Path, help="a folder of patches (default: ours for the installed Neutron)")
    add("--reverse", action="store_true", help="take the patches out again")
    add(
        "--only",
        default="",
        metavar="LIST",
        help="these patches and those that they need, such as 1,10-14,oslo.policy,neutron-lib/2",
    )
    add("--skip", default="", metavar="LIST", help="not these patches, nor those that need them")
    add(
        "--libraries",
        action="store_true",
        help="if the folder does not hold a library, patch the one that this Python imports",
    )
    add("--save", type=Path, metavar="DIR", help="keep the patches there, for a later --reverse")
    return report.print_steps(applying.in_place(**vars(parser.parse_args(argv))))


if __name__ == "__main__":
    sys.exit(main())
