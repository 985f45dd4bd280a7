import pytest

from neutron_perf.explaining.facts.stalls import split_own
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Process, Span
from neutron_perf.traces.tags import Layer


@pytest.mark.parametrize(("layer", "gil_us"), [(Layer.PLUGIN, 800), (Layer.OVSDB, 0)])
def test_an_ovsdb_transaction_keeps_the_time_that_its_thread_held_the_gil(layer, gil_us):
    span = Span("1", None, "", 0, 1000, {tag.LAYER: layer, tag.OWN_GIL_US: 800}, Process("", {}))
    assert split_own(span, 1000) == (1000 - gil_us, 0, gil_us)
