"""A request that hangs has told its trace folder so long before anyone samples it."""

import contextlib
import json
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from neutron_perf.cli.main import main
from neutron_perf.flame.join import join
from neutron_perf.flame.samples import Slice, Timeline
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.model import Process, Span, Trace

CREATE = "POST /v2.0/networks"


def reports_a_hang(folder, since):
    fresh = (file for file in folder.glob("*.json") if file.stat().st_mtime >= since)
    return any(tag.PARTIAL in (text := file.read_text()) and CREATE in text for file in fresh)


@pytest.mark.parametrize("asks", [{"X-Neutron-Perf": "trace"}, {}], ids=["traced", "untraced"])
def test_flame_draws_a_request_that_waits_for_its_body(clean_lab, asks, tmp_path, capsys):
    lab, since = clean_lab, time.time()
    lab.configure({"neutron_perf": {"partial_after_seconds": 1}})
    time.sleep(2)  # until the server has read it
    with contextlib.closing(HTTPConnection(urlsplit(lab.url).netloc)) as connection:
        headers = {**asks, "Content-Length": "100"}
        connection.request("POST", "/v2.0/networks", b"{", headers)
        while not reports_a_hang(lab.trace_folder, since):
            assert time.time() < since + 60
            time.sleep(0.2)
        pids = [str(pid) for pids in lab.pids.values() for pid in pids]
        flags = f"--traces {lab.trace_folder} --duration 1 --rate 20 --pause --out {tmp_path}"
        status = main(["flame", *flags.split(), "--operation", CREATE, "--pid", *pids])
    lab.reset()
    assert status == 0
    assert "unfinished requests: 1" in capsys.readouterr().err
    frames = json.loads((tmp_path / "speedscope.json").read_text())["shared"]["frames"]
    assert any(frame["name"].endswith("readinto") for frame in frames)


def test_it_ends_where_its_thread_begins_another():
    """Its last part was lost, as when the export queue is full."""

    def trace(name, start_us, partial):
        tags = {tag.ENTRY: True, tag.THREAD_ID: 2, tag.PARTIAL: partial}
        return Trace(name, [Span("1", None, name, start_us, 10, tags, Process("", {tag.PID: 1}))])

    hang, other = (Frame("a.py", 1, "hang"),), (Frame("a.py", 2, "other"),)
    timeline = Timeline(50, threads={(1, 2): [Slice(100, 200, hang), Slice(200, 300, other)]})
    traces = [trace("hung", 0, True), trace("next", 200, False)]
    [(stack, time_us)] = join(timeline, traces, print, operation="hung").time_us.items()
    assert (stack[1:], time_us) == (hang, 100)
