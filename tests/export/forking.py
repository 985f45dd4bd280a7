"""A program that exports before and after forking, from each kind of thread."""

import sys


def main(concurrency, ca_file, *urls):
    if concurrency == "eventlet":
        import eventlet

        eventlet.monkey_patch()
    import os
    import threading

    from neutron_perf.export import destinations
    from neutron_perf.export.base import ExportSettings
    from neutron_perf.export.pipeline import Pipeline
    from neutron_perf.runtime import green, process, threads
    from tests.export.samples import sample_trace, submit, wait_for

    settings = ExportSettings(ca_file=ca_file, timeout=600)
    parsed = [destinations.parse(url, settings) for url in urls]
    pipeline = process.per_process(lambda: Pipeline(parsed, settings))

    def export():
        submit(pipeline(), sample_trace())

    def work():
        export()
        threading.Thread(target=export).start()
        threads.Thread(export).start()
        wait_for(lambda: [c.exported for c in pipeline().totals().values()] == [3, 3, 0])

    assert green.under_eventlet() == (concurrency == "eventlet")
    work()
    for _ in range(2):
        if not (child := os.fork()):
            work()
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0


if __name__ == "__main__":
    main(*sys.argv[1:])
