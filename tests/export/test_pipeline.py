import copy
import logging
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from neutron_perf.traces import tags as tag
from tests.export.samples import sample_trace, submit, wait_for
from tests.export.scripted import ScriptedCollector, answer, hang


def test_a_trace_is_built_once_and_off_the_callers_thread(pipeline_to, tmp_path):
    threads = []

    def build():
        threads.append(threading.get_ident())
        return sample_trace()

    pipeline = pipeline_to(f"file://{tmp_path}/a", f"file://{tmp_path}/b")
    pipeline.submit(build, 3)
    assert pipeline.close(30)
    assert len(list(tmp_path.glob("*/*.json"))) == 2
    assert len(threads) == 1
    assert threads != [threading.get_ident()]


def test_a_trace_that_cannot_be_built_is_dropped_alone(pipeline_to, tmp_path, caplog):
    pipeline = pipeline_to(f"file://{tmp_path}")
    pipeline.submit(lambda: int("hunter2"), 3)
    submit(pipeline, sample_trace())
    pipeline.close(30)
    assert pipeline.totals()[f"file://{tmp_path}"][:2] == (1, 1)
    wait_for(lambda: "could not be built (ValueError)" in caplog.text)
    assert "hunter2" not in caplog.text


def test_a_hanging_collector_does_not_starve_the_folder(pipeline_to, tmp_path):
    with ScriptedCollector(usual=hang) as collector:
        pipeline = pipeline_to(collector.url, f"file://{tmp_path}", queue_spans=200, timeout=60)
        for _ in range(12):
            trace = submit(pipeline, sample_trace(30))
            wait_for(lambda: not pipeline.totals()[f"file://{tmp_path}"].queued)
            assert list(tmp_path.glob(f"{trace.trace_id}*.json"))
        assert pipeline.totals()[collector.url][:3] == (0, 9, 3)
        assert not pipeline.flush(0.05)


def test_an_outage_drops_unbuilt_traces_logs_once_and_ends_by_itself(pipeline_to, caplog):
    caplog.set_level(logging.INFO)
    with ScriptedCollector() as gone:
        pipeline = pipeline_to(gone.url, queue_spans=100)
    built = []
    for _ in range(500):
        pipeline.submit(lambda: built.append(1) or sample_trace(10), 10)
    wait_for(lambda: pipeline.totals()[gone.url].retries >= 3)
    with ScriptedCollector(port=gone.server_port) as collector:
        assert pipeline.flush(30)
    assert pipeline.totals()[gone.url][:3] == (10, 490, 0)
    assert (len(built), len(collector.spans())) == (10, 100)
    assert [record.levelname for record in caplog.records].count("WARNING") == 1


@pytest.mark.parametrize("flush_between", [False, True])
@pytest.mark.parametrize(
    "refusal", [answer(500), answer(200, b'{"partialSuccess": {"rejectedSpans": "2"}}')]
)
def test_a_refused_partial_export_is_sent_again_and_a_taken_one_is_not(
    pipeline_to, refusal, flush_between
):
    whole = sample_trace(5)
    partial = copy.deepcopy(whole)
    del partial.spans[3:]
    partial.spans[0].tags[tag.PARTIAL] = True
    with ScriptedCollector(refusal) as refusing, ScriptedCollector() as taking:
        pipeline = pipeline_to(refusing.url, taking.url)
        submit(pipeline, partial)
        assert not flush_between or pipeline.flush(30)
        submit(pipeline, whole)
        assert pipeline.flush(30)
    ids = [span.span_id for span in whole.spans]
    assert [span["spanId"] for span in refusing.spans()[3:]] == ids
    assert [span["spanId"] for span in taking.spans()[3:]] == [ids[0], *ids[3:]]


def test_sampled_traces_wait_for_each_other_but_not_for_ever(pipeline_to):
    def sampled(pipeline, spans=3):
        pipeline.submit(lambda: sample_trace(spans), spans, may_wait=True)

    with ScriptedCollector() as collector:
        patient = pipeline_to(collector.url, delay=60, queue_spans=400)
        releases = (
            lambda: submit(patient, sample_trace()),
            lambda: sampled(patient, 100),
            lambda: patient.flush(30),
        )
        for number, release in enumerate(releases):
            sampled(patient)
            time.sleep(0.1)
            sampled(patient)
            assert len(collector.requests) == number
            release()
            wait_for(lambda: not patient.totals()[collector.url].queued)
            assert len(collector.requests) == number + 1
        sampled(pipeline_to(collector.url, delay=0.1))
        wait_for(lambda: len(collector.requests) == 4)


def test_recovery_is_logged(pipeline_to, caplog):
    caplog.set_level(logging.INFO)
    with ScriptedCollector(answer(503)) as collector:
        submit(pipeline_to(collector.url), sample_trace())
        wait_for(lambda: "works again; 0 dropped" in caplog.text)
    assert "it answered HTTP 503" in caplog.text


def test_an_idle_destination_takes_a_trace_larger_than_its_queue(pipeline_to, tmp_path):
    pipeline = pipeline_to(f"file://{tmp_path}", queue_spans=100)
    submit(pipeline, sample_trace(300))
    pipeline.close(30)
    assert len(list(tmp_path.glob("*.json"))) == 1


def test_close_does_not_sit_out_a_back_off(pipeline_to):
    with ScriptedCollector(usual=answer(429, Retry_After=200)) as collector:
        pipeline = pipeline_to(collector.url)
        for _ in range(5):
            submit(pipeline, sample_trace(600))
        wait_for(lambda: collector.requests)
        assert pipeline.close(30)
        submit(pipeline, sample_trace())
    assert pipeline.totals()[collector.url][:3] == (0, 6, 0)


@pytest.mark.parametrize("concurrency", ["threads", "eventlet"])
def test_forked_workers_and_all_kinds_of_thread_export(concurrency, tmp_path, certificate):
    context, ca_file = certificate
    folder = tmp_path / "traces"
    with ScriptedCollector(tls=context) as good, ScriptedCollector(usual=hang) as hanging:
        urls = [good.url, f"file://{folder}", hanging.url]
        command = [sys.executable, "-m", "tests.export.forking", concurrency, ca_file, *urls]
        subprocess.run(command, check=True, timeout=120, cwd=Path(__file__).parents[2])
    assert len(list(folder.glob("*.json"))) == 9
    assert len({span["spanId"] for span in good.spans()}) == len(good.spans()) == 27
