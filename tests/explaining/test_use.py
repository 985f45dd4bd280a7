"""Loads that are hardly used or made again, on real Neutron."""

import copy
import dataclasses
import json
import pickle
import re

import pytest

from neutron_perf.explaining.explanation import explain
from neutron_perf.lab import Lab, LabSettings
from neutron_perf.lab.bodies import boot_fields
from neutron_perf.probes.base import Probe
from neutron_perf.probes.use.answers import Answer
from neutron_perf.probes.use.record import Use
from neutron_perf.recording.nodes import Node
from neutron_perf.testing.counted_lab import CountedLab, clean_lab, settings_from_environment
from neutron_perf.traces import tags as tag
from tests.explaining.test_real_neutron import TIMED, Examiner
from tests.lab import backends

CHANGING = re.compile(r'[0-9a-f-]{32,36}|fa:16:3e[:0-9a-f]+|(_at|segmentation_id)": [^,]+')


@pytest.fixture(scope="module")
def following_lab():
    """Its counts repeat."""
    following = {"neutron_perf": {"follow_use": True}}
    with CountedLab(dataclasses.replace(settings_from_environment(), config=following)) as running:
        yield running


def findings_of(lab, *answers):
    traces = [lab.finished_trace(answer.trace_id) for answer in answers]
    return [found for found in explain(traces).findings if found.kind not in TIMED]


def network_with_subnet(examiner):
    [network] = examiner.networks(1)
    subnet = examiner.client.create("subnets", network_id=network, ip_version=4, cidr="10.0.0.0/24")
    return network, subnet["id"]


def by_function(findings, kind):
    return {each.where.function: each for each in findings if each.kind == kind}


def test_the_waste_in_creating_a_port_on_ovn():
    backends.skip_unless_it_can_run(settings := LabSettings(backend="ovn"))
    with Lab(settings) as lab:
        examiner = Examiner(lab)
        port = {"port": {"network_id": network_with_subnet(examiner)[0]}}
        findings = examiner.findings(examiner.trace("POST", "ports", port).trace_id)
        unused = by_function(findings, "unused-load")
        assert "row.standard_attr_id" in examiner.source(unused["_get_standard_attr_id"].where)
    used = {function: each.evidence["used"] for function, each in unused.items()}
    assert used["_get_standard_attr_id"] == "standard_attr_id"
    # These two are read through versioned objects, and the first was in the session before.
    assert used["_validate_create_port_callback"] == "qos_network_policy_id,qos_policy_id"
    assert used["_get_ipv4_subnets_number_and_segment_id"] == "segment_id"
    # This one is read through the dicts that the plugin returns.
    assert used["_get_port_options"] == "cidr,id,subnetpool_id"
    assert "dispatch_event" not in used  # It sends the whole port to the agents.


def test_a_second_load_is_named_unless_the_request_has_written(following_lab):
    examiner = Examiner(following_lab)
    port = examiner.client.create("ports", network_id=network_with_subnet(examiner)[0])
    answer = examiner.trace("PUT", f"ports/{port['id']}", {"port": {"name": "renamed"}})
    again = by_function(findings_of(following_lab, answer), "second-load")
    assert again["update_port"].evidence["same_transaction"] is False
    assert again["update_port"].also
    assert "dispatch_event" not in again  # It reads the port after the change.


def test_what_the_client_gets_is_used(following_lab):
    examiner = Examiner(following_lab)
    port = examiner.client.create("ports", network_id=network_with_subnet(examiner)[0])
    answers = [examiner.trace("GET", path) for path in ("ports", f"ports/{port['id']}")]
    assert findings_of(following_lab, *answers) == []


def life_of_a_port(lab):
    """Its answers and counts, and whether it was followed."""
    lab.reset()
    lab.agent.pause()
    examiner = Examiner(lab)
    network, subnet = network_with_subnet(examiner)
    fields = {"network_id": network, "fixed_ips": [{"ip_address": "10.0.0.9"}]}
    answers = [examiner.trace("POST", "ports", {"port": fields})]
    path = f"ports/{answers[0].body['port']['id']}"
    answers += [
        examiner.trace("PUT", path, {"port": boot_fields(lab.agent.host)}),
        examiner.trace("GET", path),
        examiner.trace("GET", "networks"),
        examiner.trace("PUT", f"subnets/{subnet}", {"subnet": {"name": "renamed"}}),
        examiner.trace("DELETE", path),
    ]
    lab.agent.resume()
    seen = [CHANGING.sub("", json.dumps(each.body, sort_keys=True)) for each in answers]
    seen += [each.timing[count] for each in answers for count in ("statements", "rows", "objects")]
    spans = lab.finished_trace(answers[0].trace_id).spans
    return seen, any(tag.USED in span.tags for span in spans)


def test_following_changes_no_answer_or_count(following_lab):
    plain, is_followed = life_of_a_port(clean_lab())
    assert not is_followed
    followed, is_followed = life_of_a_port(following_lab)
    assert is_followed
    assert followed == plain


@pytest.mark.parametrize(
    ("act", "used"),
    [
        (lambda answer: answer["mtu"], "mtu"),
        (lambda answer: answer.get("a user's text"), ""),
        (lambda answer: copy.deepcopy(answer)["id"], "id"),
        (lambda answer: copy.copy(answer).pop("id"), "id"),
        (dict, "*"),
        (json.dumps, "*"),
        (lambda answer: pickle.loads(pickle.dumps(answer)), "*"),
        (lambda answer: {**answer}, "*"),
        (lambda answer: answer | {"name": ""}, "*"),
        (lambda answer: {"name": ""} | answer, "*"),
        (lambda answer: {"id": "a"} == answer, "*"),  # noqa: SIM300
    ],
)
def test_a_followed_dict_acts_as_a_dict_and_tells_what_is_read(act, used):
    plain, node = {"id": "a", "mtu": 1500}, Node()
    answer = Answer(plain)
    answer.probe, answer.uses, answer.keys_given = Probe("use"), (Use(node),), frozenset(plain)
    assert act(answer) == act(plain)
    assert ("*" if "*" in node.tags[tag.USED] else node.tags[tag.USED]) == used
