"""Runs a program that should end soon."""

import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from neutron_perf.basics.errors import UserError

SECONDS = 300


def run(
    command: Sequence[str | Path], timeout: float = SECONDS, **options: Any
) -> subprocess.CompletedProcess[Any]:
    try:
        return subprocess.run(command, timeout=timeout, **options)
    except subprocess.TimeoutExpired:
        raise UserError(
            f"{command[0]} had not ended after {timeout:g} s, and was stopped"
        ) from None
