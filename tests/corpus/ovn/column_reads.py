"""Counts each read of a column of an IDL row, without the profiler.

That shows whether a bug which only searches in memory has made its call dearer. The count is
kept by a private copy of ovs, and adds no frame to any stack.
"""

import importlib.util
import shutil
import sys
from pathlib import Path

FILE = "column-reads"
READ = "    def __getattr__(self, column_name):\n"


def count_in(copy):
    shutil.copytree(Path(importlib.util.find_spec("ovs").origin).parent, copy / "ovs")
    (copy / FILE).write_bytes(bytes(8))
    text = (idl := copy / "ovs/db/idl.py").read_text()
    assert text.count(READ) == 1
    idl.write_text(
        text.replace(READ, f"{READ}        _reads[0] += 1\n")
        + f"import mmap\nwith open({str(copy / FILE)!r}, 'r+b') as _file:\n"
        + "    _reads = memoryview(mmap.mmap(_file.fileno(), 8)).cast('Q')\n"
    )


def so_far(lab):
    return int.from_bytes((lab.neutron_folder / FILE).read_bytes(), sys.byteorder)
