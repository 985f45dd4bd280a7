import pytest

from neutron_perf.testing.baselines import CI_VARIABLES, UPDATE_VARIABLE
from tests.testing.shop import Shop


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path / "shop.sqlite")
    yield shop
    shop.engine.dispose()


@pytest.fixture(autouse=True)
def saved_traces(tmp_path, monkeypatch):
    monkeypatch.setenv("NEUTRON_PERF_FAILURES", str(tmp_path / "failures"))
    return tmp_path / "failures"


@pytest.fixture
def outside_ci(monkeypatch):
    for variable in (*CI_VARIABLES, UPDATE_VARIABLE):
        monkeypatch.delenv(variable, raising=False)
