"""What a command says on standard error, beside its output."""

import sys

from neutron_perf.basics.errors import printable


def warn(message: object) -> None:
    print(f"neutron-perf: {printable(message)}", file=sys.stderr)
