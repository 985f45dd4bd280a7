"""In a server, only the runtime starts threads, notices forks, detects eventlet and logs."""

import ast
import re
from pathlib import Path

import pytest

import neutron_perf

PACKAGE = Path(neutron_perf.__file__).parent
SERVER_SIDE = ("server", "probes", "recording", "export", "counters/store")
JOBS = {
    "starts a thread": r"(import|from) _thread|start_new_thread|threading\.(Thread|Timer)\("
    r"|from threading import .*(Thread|Timer)|PoolExecutor\(|\.spawn(_n|_after)?\(",
    # A process id that is only written down, in a tag or a file's name, is no check.
    "checks for a fork": r"register_at_fork|(?<!tag\.PID: )(?<!\{)\bos\.getpid\b|import getpid",
    "detects eventlet": r"is_monkey_patched|eventlet\.patcher|'eventlet' in|(\[|get\()'eventlet'",
    "acts at exit": r"(import|from) atexit",
    "logs by itself": r"getLogger\((__name__|'neutron_perf)",
}


def jobs_done_in(folder):
    files = list((PACKAGE / folder).rglob("*.py"))
    assert files
    # Unparsing drops the comments, and gives all strings the same quotes.
    code = {file: ast.unparse(ast.parse(file.read_text())) for file in files}
    return [(file, job) for file in files for job in JOBS if re.search(JOBS[job], code[file])]


@pytest.mark.parametrize("folder", SERVER_SIDE)
def test_no_other_code_does_the_runtimes_jobs(folder):
    assert jobs_done_in(folder) == []


def test_the_search_finds_each_job_in_the_runtime():
    assert {job for _, job in jobs_done_in("runtime")} == JOBS.keys()
