import subprocess

import pytest

from neutron_perf.basics.errors import UserError
from neutron_perf.lab import Lab, LabSettings, releases
from neutron_perf.results.model import Settings
from tests.lab.client import Api


def test_a_checkout_is_labelled_with_its_own_commit(tmp_path):
    def git(words):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", *words.split()]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    for folder in (tmp_path, tmp_path / "copy"):
        (folder / "neutron").mkdir(parents=True)
        (folder / "neutron/__init__.py").touch()
    for words in ("init -q", "add neutron", "commit -q --no-gpg-sign -m first"):
        git(words)
    commit = git("rev-parse HEAD")[:12]

    found = releases.find(LabSettings(source=tmp_path))
    label = Settings(neutron=found.version, checkout=True, commit=found.commit).neutron_label
    assert label == f"checkout {commit} (libraries of {found.version})"
    (tmp_path / "neutron/__init__.py").write_text("changed = True")
    assert releases.commit_of(tmp_path) == f"{commit}-dirty"
    assert releases.commit_of(tmp_path / "copy") == ""


@pytest.mark.slow
def test_a_point_release_is_installed():
    assert releases.find(LabSettings(release="28.0.1")).version == "28.0.1"


@pytest.mark.slow
@pytest.mark.parametrize("release", ["26.0.6", "27.0.4", "28.0.2"])
def test_the_latest_point_releases_bind_a_port(release):
    with Lab(LabSettings(release=release)) as lab:
        api = Api(lab)
        assert api.boot(api.port_on_new_network()["id"])["binding:vif_type"] == "ovs"
        assert lab.description.neutron == release


@pytest.mark.slow
def test_a_release_that_was_never_made_leaves_nothing():
    with pytest.raises(UserError, match=r"could not install Neutron 28\.0\.99"):
        releases.find(LabSettings(release="28.0.99"))
    assert not any(releases.cache_folder().glob("neutron-28.0.99-*"))
