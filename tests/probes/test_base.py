"""A probe's own fault never reaches Neutron."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from neutron_perf.probes import catalog
from neutron_perf.probes.base import Probe
from neutron_perf.recording.blocks import capture


def target():
    return "answer"


def test_a_failing_probe_turns_itself_off_with_one_line(caplog):
    def broken_point():
        raise KeyError("a user's value")

    wrapped = Probe("example").spanned(target, broken_point)
    with capture("block"):
        assert [wrapped(), wrapped()] == ["answer", "answer"]
    (line,) = caplog.messages
    assert line.startswith("neutron-perf turned its example probe off for 1 s: KeyError in broken")
    assert "value" not in line


def test_a_probe_that_does_not_fit_changes_nothing():
    probe = Probe("example")
    probe.patch(f"{__name__}:target", lambda original: None)
    with pytest.raises(AttributeError):
        probe.patch(f"{__name__}:renamed", lambda original: None)
    assert target() == "answer"


def test_every_probe_fits_the_installed_neutron():
    # In a process of its own, since oslo.service puts eventlet's classes into http.server.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(catalog.check).result() == dict.fromkeys(catalog.SERVER_PROBES)
