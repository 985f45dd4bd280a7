import pytest
import requests

from neutron_perf.basics.errors import UserError
from neutron_perf.lab import Jaeger
from tests.lab import jaeger_2


def test_version_2_gets_a_configuration_file(tmp_path, monkeypatch):
    (tmp_path / "jaeger").write_text(jaeger_2.script())
    (tmp_path / "jaeger").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with Jaeger() as jaeger, requests.Session() as session:
        session.trust_env = False
        assert session.get(f"{jaeger.url}/api/services", timeout=60).ok


def test_without_either_version_both_are_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match="neither jaeger nor jaeger-all-in-one"), Jaeger():
        pass
