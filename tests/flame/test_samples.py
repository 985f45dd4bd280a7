from collections import Counter

import pytest

from neutron_perf.basics.errors import UserError
from neutron_perf.flame.sample_files import STEPS_FILE, read_steps, write_steps
from neutron_perf.flame.samples import Profile
from neutron_perf.traces.frames import Frame


@pytest.fixture
def file(tmp_path):
    (tmp_path / STEPS_FILE).parent.mkdir()
    return tmp_path / STEPS_FILE


def test_steps_come_back_as_they_were(tmp_path, file):
    assert read_steps(tmp_path) == {}
    outer, inner = Frame("a.py", 1, "outer"), Frame("b.py", 2, "inner")
    steps = {"add": Profile(50, Counter({(outer,): 20_000, (outer, inner): 60_000}))}
    write_steps(steps, tmp_path)
    assert read_steps(tmp_path) == steps


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": 2}', "upgrade"),
        ('{"format": 1, "fra', "truncated"),
        ('{"format": 1, "frames": [], "stacks": [[0]], "steps": {}}', "damaged"),
    ],
)
def test_a_bad_file_is_named(tmp_path, file, text, cause):
    file.write_text(text)
    with pytest.raises(UserError, match=f"steps.samples.*{cause}"):
        read_steps(tmp_path)


def test_an_endless_file_is_not_read(tmp_path, file):
    file.symlink_to("/dev/zero")
    with pytest.raises(UserError, match="no such file"):
        read_steps(tmp_path)
