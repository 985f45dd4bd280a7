"""CPU per span and memory of each exporter, on synthetic traces.

Run from the checkout: python -m benchmarks.export
"""

import json
import logging
import multiprocessing
import resource
import tempfile
import time
from multiprocessing.connection import Connection

from neutron_perf.export import destinations
from neutron_perf.export.base import ExportSettings
from neutron_perf.export.pipeline import Pipeline
from tests.export.samples import compacted, sample_trace, submit
from tests.export.scripted import ScriptedCollector, hang

SPANS, TRACES = 300, 100


def pipeline_to(*urls: str) -> Pipeline:
    settings = ExportSettings()
    return Pipeline([destinations.parse(url, settings) for url in urls], settings)


def collect(pipe: Connection) -> None:
    """Runs in another process, so that receiving is not counted."""
    with ScriptedCollector() as good, ScriptedCollector(usual=hang) as hanging:
        pipe.send((good.address, hanging.address))
        while not pipe.poll(0.1):
            good.requests.clear()


def megabytes_with_collectors_hanging(address: str, folder: str) -> float:
    pipeline = pipeline_to(f"otlp+http://{address}", f"jaeger+http://{address}", f"file://{folder}")
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for _ in range(1000):
        submit(pipeline, sample_trace(SPANS))
    pipeline.close(1)
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def main() -> None:
    logging.disable()
    pipe, their_end = multiprocessing.Pipe()
    multiprocessing.Process(target=collect, args=(their_end,), daemon=True).start()
    good, hanging = pipe.recv()
    with tempfile.TemporaryDirectory() as folder:
        grown = megabytes_with_collectors_hanging(hanging, folder)
        print(f"peak growth, two collectors hanging and a folder: {grown:.0f} MB")
        whole = [sample_trace(SPANS) for _ in range(TRACES)]
        traces = list(map(compacted, whole))
        for url in (f"file://{folder}", f"otlp+http://{good}", f"jaeger+http://{good}"):
            start = time.process_time()
            for trace in whole:
                json.dumps([span.tags for span in trace.spans])
            plain = time.process_time() - start
            pipeline = pipeline_to(url)
            start = time.process_time()
            for number, trace in enumerate(traces, 1):
                submit(pipeline, trace)
                if number % 10 == 0:
                    pipeline.flush(60)
            used = time.process_time() - start
            assert [totals.exported for totals in pipeline.totals().values()] == [TRACES]
            print(
                f"{url.partition(':')[0]:12} {used / SPANS / TRACES * 1e6:5.1f} µs of CPU a span, "
                f"{used / plain:.2f} times json.dumps of its tags"
            )


if __name__ == "__main__":
    main()
