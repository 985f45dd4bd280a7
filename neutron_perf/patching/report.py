"""How the patching and indexes commands tell of a problem."""

from collections.abc import Iterable

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.messages import warn


def print_steps(lines: Iterable[str]) -> int:
    """Prints each line as soon as its step is done, and returns the exit status."""
    try:
        for line in lines:
            print(line, flush=True)
    except UserError as error:
        warn(error)
        return error.exit_status
    return 0
