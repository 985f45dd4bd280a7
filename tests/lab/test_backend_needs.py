"""A missing program or right is named, with its cure, before anything starts."""

import pytest

from neutron_perf.basics.errors import UserError
from neutron_perf.cli.main import main
from neutron_perf.lab.backends import ovn, ovs
from neutron_perf.lab.process import daemons

SERVICES = ["--database", "mysql://127.0.0.1/", "--transport", "rabbit://127.0.0.1/lab"]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Leaves the lab only these programs, each of which fails."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setattr(daemons, "search_path", lambda: str(folder))
    monkeypatch.setattr(ovs, "search_path", lambda: str(folder))
    monkeypatch.setattr(ovs, "TUN_DEVICE", str(folder))

    def write(*programs):
        for name in programs:
            (folder / name).write_text("#!/bin/sh\necho 'it is broken' >&2\nexit 1\n")
            (folder / name).chmod(0o755)

    return write


def refusal(capsys, *flags):
    assert main(["serve", "--port", "0", *flags]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    return line


@pytest.mark.parametrize(
    ("present", "flags", "words"),
    [
        ((), ["--backend", "ovn"], "apt install openvswitch-switch ovn-central ovn-host"),
        (ovn.PROGRAMS[:-1], ["--backend", "ovn"], "needs ovn-controller on PATH"),
        (ovn.PROGRAMS, ["--backend", "ovn"], "ovn-northd failed: it is broken"),
        ((), ["--backend", "ovs"], "needs --database and --transport"),
        ((), ["--backend", "ovs", *SERVICES], "apt install openvswitch-switch conntrack"),
        (ovs.PROGRAMS, ["--backend", "ovs", "--dhcp-agent", *SERVICES], "install dnsmasq-base"),
        (ovs.PROGRAMS, ["--backend", "ovs", *SERVICES], "as root, allow user namespaces"),
        ((), ["--dhcp-agent"], "--dhcp-agent needs --backend ovs"),
    ],
)
def test_what_is_missing(install, capsys, present, flags, words):
    install(*present)
    assert words in refusal(capsys, *flags)


def test_a_missing_tun_device(install, capsys, monkeypatch, tmp_path):
    install(*ovs.PROGRAMS)
    monkeypatch.setattr(ovs, "TUN_DEVICE", str(tmp_path / "tun"))
    assert "modprobe tun" in refusal(capsys, "--backend", "ovs", *SERVICES)


def test_a_build_on_path_brings_its_own_schema(install, tmp_path):
    install("ovn-northd")
    with pytest.raises(UserError, match="install it whole"):
        daemons.find_schema("ovn-northd", "ovn", "ovn-nb.ovsschema")
    schema = tmp_path / "share/ovn/ovn-nb.ovsschema"
    schema.parent.mkdir(parents=True)
    schema.touch()
    assert daemons.find_schema("ovn-northd", "ovn", schema.name) == schema


@pytest.mark.parametrize(
    ("version", "old"), [("23.03.1", True), ("23.09", True), ("24.03.0", False), ("25.03", False)]
)
def test_an_old_ovn_is_called_so(version, old):
    assert ("older than Neutron's documented minimum" in ovn.version_note(version)) == old
