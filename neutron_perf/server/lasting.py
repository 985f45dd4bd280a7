"""Whether a folder outlives the container or the boot that writes to it."""

import os
import re
from pathlib import Path

MOUNTS = Path("/proc/self/mountinfo")
FOLDER = "neutron_perf"


def why_lost(folder: Path) -> str:
    """Words to follow the folder's name. Empty if nothing says that it will be lost."""
    _, kind, root = _mount_of(Path(os.path.realpath(folder)))
    if kind in ("tmpfs", "ramfs"):
        return "is in memory, and is lost when its container or host stops"
    if "kubernetes.io~empty-dir" in root:
        return "is in an emptyDir volume, and is lost when the pod is replaced"
    if "overlay" in kind:
        return "is in no volume, and is lost when the container is replaced"
    return ""


def default_folder(state_path: str, log_dir: str | None, log_file: str | None) -> Path:
    """For counters and traces. A container often has a volume for its logs, and no other."""
    usual = Path(state_path, FOLDER)
    logs = Path(log_dir or "", os.path.dirname(log_file or ""))
    if os.path.exists(usual) or not logs.is_absolute() or not why_lost(usual):
        return usual
    if logs.is_relative_to("/dev") or logs.is_relative_to("/proc"):  # as for /dev/stdout
        return usual
    return logs / FOLDER if os.access(logs, os.W_OK) and not why_lost(logs) else usual


def _mount_of(path: Path) -> tuple[str, str, str]:
    """Where it is mounted, the kind of file system, and which folder of that is mounted."""
    try:
        lines = os.fsdecode(MOUNTS.read_bytes()).split("\n")
    except OSError:
        return "", "", ""
    found = "", "", ""
    for fields in (line.split(" ") for line in lines if line):
        point = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), fields[4])
        if path.is_relative_to(point) and len(point) >= len(found[0]):
            found = point, fields[fields.index("-") + 1], fields[3]
    return found
