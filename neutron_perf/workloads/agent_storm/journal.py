"""The files through which the study and the agents' process talk, in the lab's folder."""

import json
import threading
from pathlib import Path
from typing import Any, Final, Literal, NamedTuple

AGENTS_FILE: Final = "storm-agents.json"
JOURNAL_FILE: Final = "storm-journal.jsonl"
GO_FILE: Final = "storm-go"


class Call(NamedTuple):
    """One RPC call, as its agent saw it."""

    method: str
    subject: str  # the type of resource that it pulled, if any
    seconds: float
    timeout: float
    outcome: Literal["ok", "timeout", "error"]
    items: int  # the longest list in the question or the answer
    trace_id: str | None = None
    error: str = ""  # the class of what the server raised


class Writer:
    def __init__(self, folder: Path) -> None:
        self._file = (folder / JOURNAL_FILE).open("a", buffering=1)
        self._lock = threading.Lock()

    def note(self, kind: Literal["call", "ready", "began", "settled"], value: Any = None) -> None:
        with self._lock:
            self._file.write(f"{json.dumps([kind, value])}\n")


class Journal:
    """What has been written so far. catch_up() reads on. Times are the monotonic clock's."""

    def __init__(self, folder: Path) -> None:
        self.rehearsed: list[Call] = []  # traced, before the storm
        self.ready = False
        self.began: float | None = None
        self.calls: list[Call] = []
        self.settled: list[float] = []
        self._path, self._offset = folder / JOURNAL_FILE, 0
        self._path.touch()

    def catch_up(self) -> None:
        with self._path.open("rb") as file:
            file.seek(self._offset)
            lines = file.readlines()
        for line in lines:
            if not line.endswith(b"\n"):
                return
            self._offset += len(line)
            kind, value = json.loads(line)
            if kind == "call":
                (self.calls if self.ready else self.rehearsed).append(Call(*value))
            elif kind == "settled":
                self.settled.append(value)
            elif kind == "began":
                self.began = value
            else:
                self.ready = True
