"""Definitions that a plugin may have, and Neutron's own extensions do not."""

import json
from unittest import mock

import pytest

from neutron_perf.lab.inside import RESOURCES_FILE
from neutron_perf.workloads.audit import declared


def created(folder, member="widget", checks=None):
    """The body with which the audit creates its first widget."""
    size = {"in_create": True, "in_update": False, "required": True, "checks": checks or {}}
    kind = {"path": "widgets", "member": member, "parent": None, "key": "id"}
    (folder / RESOURCES_FILE).write_text(json.dumps([kind | {"attributes": {"size": size}}]))
    kinds, cloud = declared.read_kinds(folder), mock.Mock(hubs={})
    cloud.admin.request.return_value.body = {"widget": {"id": "1"}}
    assert declared.DeclaredCloud(cloud, kinds).grow(kinds[0], 1)
    return cloud.admin.request.call_args.args[2]


def test_a_plugins_own_controller_does_not_name_its_member(tmp_path):
    assert list(created(tmp_path, member=None)) == ["widget"]


@pytest.mark.parametrize(
    ("checks", "size"),
    [
        ({"type:range": [5, None]}, 6),
        ({"type:range": [None, 9]}, 1),
        ({"type:range": [None, -3]}, -3),
        ({"type:values": {"small": 1, "large": 2}}, "small"),
    ],
)
def test_a_value_passes_its_validator(tmp_path, checks, size):
    assert created(tmp_path, checks=checks) == {"widget": {"size": size}}
