import json

import pytest

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.growth import Fit
from neutron_perf.results.model import Curve, Result, Sample, Settings
from neutron_perf.results.result_file import read_result, write_result

RESULT = Result(
    workload="trunk",
    settings=Settings(neutron="29.0.0", database="sqlite"),
    parameters={"sizes": [1, 8], "batch": 4},
    curves=[Curve("add", "objects", Fit("growing", (36.0, 9.0, 0.0), 2, 8))],
    samples=[
        Sample(operation="add", size=8, seconds=0.2, objects=108),
        Sample(operation="add", size=1, seconds=0.1, objects=45, trace_id="ab" * 16),
        Sample(operation="add", size=9, seconds=60.0, outcome="timeout"),
    ],
)


@pytest.fixture
def file(tmp_path):
    return write_result(RESULT, tmp_path)


def test_a_folder_or_file_reads_back_the_same(file):
    assert read_result(file) == read_result(file.parent) == RESULT
    assert json.loads(file.read_text())["format"] == 1
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(file, encoding):
    file.write_text(file.read_text(), encoding=encoding, newline="\r\n")
    assert read_result(file) == RESULT


def test_by_operation_sorts_sizes_and_leaves_out_failures():
    assert list(RESULT.by_operation()["add"]) == [1, 8]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: "", "not valid JSON"),
        (lambda text: text[:200], "cut short"),
        (lambda text: "[" * 100_000, "deeply nested"),
        (lambda text: '{"data": []}', "not a result"),
        (lambda text: '{"format": 1, "findings": []}', "missing required field `workload`"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "format 2 is newer"),
        (lambda text: text.replace('"size": 8', '"size": "8"'), "$.samples[0].size"),
        (lambda text: text.replace("0.2", "-0.2"), "$.samples[0].seconds"),
        (lambda text: text.replace("36.0", "NaN"), "NaN is not a finite number"),
        (lambda text: text.replace("ab" * 16, "../result"), "$.samples[1].trace_id"),
    ],
)
def test_damage_is_named(file, damage, cause):
    file.write_text(damage(file.read_text()))
    with pytest.raises(UserError) as raised:
        read_result(file)
    assert str(raised.value).startswith(str(file))
    assert cause in str(raised.value)


def test_a_folder_without_a_result_says_what_writes_one(tmp_path):
    with pytest.raises(UserError, match="neutron-perf run"):
        read_result(tmp_path)
