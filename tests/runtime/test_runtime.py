import _thread
import subprocess
import sys
import threading

from neutron_perf.runtime import threads


def output_of(program):
    return subprocess.check_output([sys.executable, "-W", "ignore", "-c", program], text=True)


def test_under_eventlet_a_real_threads_line_waits_for_a_green_one_of_the_same_process():
    program = """
import eventlet; eventlet.monkey_patch()
import logging, os, sys, time
from neutron_perf.runtime import log, threads
logging.basicConfig(stream=sys.stdout, format="%(message)s")
thread = threads.Thread(lambda: log.warn("is late"))
thread.start()
while thread.running:
    time.sleep(0.01)
if not os.fork():
    log.write_pending()
    os._exit(0)
os.wait()
print("request", flush=True)
eventlet.spawn(log.write_pending).wait()
"""
    assert output_of(program).splitlines() == ["request", "neutron-perf is late"]


def test_each_process_flushes_and_closes_its_own_sink():
    program = """
import os
from neutron_perf.runtime import process
class Sink:
    def __init__(self): self.name = name
    def flush(self, timeout): print("flush", self.name, flush=True)
    def close(self, timeout): print("close", self.name)
name = "parent"
own = process.sink(Sink)
assert own() is own()
name = "child"
if not os.fork():
    process.flush_sinks()
    os._exit(0)
os.wait()
"""
    assert output_of(program).splitlines() == ["flush child", "close parent"]


def test_a_thread_that_cannot_be_had_is_tried_again_and_then_runs_once(monkeypatch):
    def refuse(*arguments):
        raise RuntimeError("can't start new thread")

    runs, may_end = [], threading.Event()
    thread = threads.Thread(lambda: runs.append(may_end.wait(60)))
    with monkeypatch.context() as patch:
        patch.setattr(_thread, "start_new_thread", refuse)
        assert not thread.start()
    assert thread.start() and thread.start()
    may_end.set()
    assert threads.poll(60, lambda: not thread.running)
    assert runs == [True]


def test_a_thread_that_waits_looks_again_only_when_it_is_woken():
    looks = []
    thread = threads.Thread(lambda: thread.wait(until=lambda: looks.append(1) or len(looks) > 1))
    thread.start()
    assert threads.poll(60, lambda: looks)
    assert not threads.poll(0.1, lambda: len(looks) > 1)
    thread.wake()
    assert threads.poll(60, lambda: not thread.running)


def test_a_thread_that_fails_says_so_without_the_errors_text(caplog, capfd):
    def fail():
        raise RuntimeError("a user's value")

    thread = threads.Thread(fail)
    thread.start()
    assert threads.poll(60, lambda: not thread.running)
    assert "lost one of its threads: RuntimeError in fail" in caplog.text
    assert "a user's value" not in caplog.text + capfd.readouterr().err
