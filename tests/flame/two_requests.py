"""A target for py-spy: two threads that swap their work halfway, under the real recorder."""

import sys
import threading
import time
from pathlib import Path

from neutron_perf.recording.blocks import capture
from neutron_perf.traces.formats import jaeger_writer

SECONDS = 1.5
together = threading.Barrier(2)
traces = []


def spin():
    until = time.monotonic() + SECONDS
    while time.monotonic() < until:
        pass


def list_ports():
    spin()


def bind_port():
    time.sleep(SECONDS)


def serve(*requests):
    for request in requests:
        together.wait()
        with capture(request.__name__) as captured:
            request()
        traces.append(captured.trace())


print("ready", flush=True)
input()
other = threading.Thread(target=serve, args=(list_ports, bind_port))
other.start()
serve(bind_port, list_ports)
other.join()
for trace in traces:
    Path(sys.argv[1], f"{trace.trace_id}.json").write_bytes(jaeger_writer.dumps(trace))
print("done", flush=True)
input()
