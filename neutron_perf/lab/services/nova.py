"""The owner's view of the simulated Nova."""

import contextlib
import json
import time
from pathlib import Path
from typing import Any

from neutron_perf.lab.inside import NOVA_EVENTS_FILE
from neutron_perf.lab.settings import Config

BATCH_SECONDS = 3  # the default send_events_interval, and a second to send the batch


def neutron_options(url: str) -> Config:
    return {"nova": {"auth_type": "admin_token", "endpoint": url, "token": "lab"}}


def events(folder: Path) -> list[dict[str, Any]]:
    file = folder / NOVA_EVENTS_FILE
    lines = file.read_text(encoding="utf-8").split("\n")[:-1] if file.exists() else []
    return [json.loads(line) for line in lines]


def wait_for_last_batch(folder: Path) -> None:
    """After a batch of events, Neutron holds the next one back for an interval."""
    with contextlib.suppress(FileNotFoundError):
        quiet = time.time() - (folder / NOVA_EVENTS_FILE).stat().st_mtime
        time.sleep(min(max(BATCH_SECONDS - quiet, 0), BATCH_SECONDS))
