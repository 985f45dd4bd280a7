"""file://DIR: one file per trace and process, in the form that Jaeger's UI uploads."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from neutron_perf.export import folder_index
from neutron_perf.export.base import Delivery, Destination
from neutron_perf.export.folder_index import TraceFile
from neutron_perf.export.ownership import as_owner
from neutron_perf.traces.formats import jaeger_writer
from neutron_perf.traces.model import Trace

WORKSPACE = ".neutron-perf"
BUFFER_BYTES = 2**16
ABANDONED_AFTER_SECONDS = 3600


class FolderDestination(Destination):
    def __init__(self, path: Path, max_bytes: int) -> None:
        self.name = f"file://{path}"
        self.path = path
        self._max_bytes = max_bytes
        self.workspace = path / WORKSPACE
        self._prepared = False

    def deliveries(self, traces: Sequence[Trace]) -> Iterator[Delivery]:
        yield Delivery(partial(self._store, traces), len(traces))

    def _store(self, traces: Sequence[Trace]) -> int:
        with as_owner(self.path) as folder:
            self._store_in(folder, traces)
        return 0

    def _store_in(self, folder: Path, traces: Sequence[Trace]) -> None:
        drafts: list[Path] = []
        try:
            files = [self._write_draft(folder, trace, drafts) for trace in traces]
            # The newest are kept, and the newest of all even if it exceeds the cap alone.
            while len(files) > 1 and sum(file.disk_size for file in files) > self._max_bytes:
                del files[0]
                drafts.pop(0).unlink()
            folder_index.admit(folder / WORKSPACE / "ledger", folder, files, self._max_bytes)
            for file, draft in zip(files, drafts, strict=True):
                draft.rename(folder / file.name)
        except Exception:
            for draft in drafts:
                with contextlib.suppress(OSError):
                    draft.unlink()
            raise

    def _write_draft(self, folder: Path, trace: Trace, drafts: list[Path]) -> TraceFile:
        stamp = time.time_ns()
        draft = folder / WORKSPACE / f"{stamp}-{os.getpid()}.draft"
        drafts.append(draft)
        with open(draft, "xb", buffering=BUFFER_BYTES, opener=self._create) as stream:
            size = sum(map(stream.write, jaeger_writer.encode(trace)))
        return TraceFile(stamp, bytes.fromhex(trace.trace_id), size)

    def _create(self, path: str, flags: int) -> int:
        if self._prepared:
            with contextlib.suppress(FileNotFoundError):  # someone removed the folder
                return os.open(path, flags, 0o600)
        self._prepare(Path(path).parent)
        return os.open(path, flags, 0o600)

    def _prepare(self, workspace: Path) -> None:
        # With parents=True, a umask of 0 would let anyone replace the traces and the counters.
        for above in reversed([each for each in workspace.parent.parents if not each.exists()]):
            above.mkdir(mode=0o755, exist_ok=True)
        workspace.parent.mkdir(mode=0o700, exist_ok=True)
        workspace.mkdir(mode=0o700, exist_ok=True)
        for draft in workspace.glob("*.draft"):
            with contextlib.suppress(FileNotFoundError):
                if time.time() - draft.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                    draft.unlink()
        self._prepared = True
