"""Our key in a message's context, as stock and faulty peers meet it."""

import json
import subprocess
import sys
import uuid

import pytest

from neutron_perf.probes.neutron import rpc
from neutron_perf.recording.blocks import capture
from neutron_perf.recording.tracer import TRACER

STOCK_RECEIVER = """
import json, sys
from neutron.common import config
from neutron_lib.rpc import RequestContextSerializer
config.register_common_config_options()
config.cfg.CONF([])
print(RequestContextSerializer().deserialize_context(json.load(sys.stdin)).request_id)
"""


def test_a_stock_receiver_accepts_our_context():
    trace_info = {"hmac_key": "k", "base_id": str(uuid.uuid4()), "parent_id": str(uuid.uuid4())}
    with capture("block") as captured:
        sent = rpc._with_trace(captured.ledger, {"request_id": "r", "trace_info": trace_info}, 60)
    assert rpc.CONTEXT_KEY in sent
    command = [sys.executable, "-c", STOCK_RECEIVER]
    assert subprocess.check_output(command, input=json.dumps(sent), text=True) == "r\n"


@pytest.mark.parametrize("carried", [None, 7, [], {}, {"traceparent": 7}, {"traceparent": "x"}])
def test_a_garbled_key_is_ignored(carried):
    assert rpc._join({rpc.CONTEXT_KEY: carried, "trace_info": carried}) == (None, None)


def test_a_stock_senders_signature_is_followed_until_it_is_stale():
    base_id = uuid.uuid4()
    context = {"trace_info": {"hmac_key": "k", "base_id": str(base_id), "parent_id": str(base_id)}}
    group, _ = rpc._join(context)
    assert (group.trace_id, group.kept, group.signed) == (base_id.hex, True, True)
    TRACER.rejoin(base_id.hex, base_id.hex).born -= rpc.STALE_SIGNATURE_SECONDS
    assert rpc._join(context) == (None, None)
