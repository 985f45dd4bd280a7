"""Behind a simulated ProxySQL, rows examined are left out, and the reason is given."""

import dataclasses

import pytest
import sqlalchemy as sa

from neutron_perf.explaining.explanation import explain
from neutron_perf.lab import Lab
from neutron_perf.recording.blocks import capture
from neutron_perf.recording.sampling import Rules
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces import tags as tag
from tests.databases.multiplexer import multiplexer
from tests.lab.client import Api
from tests.lab.data.test_dump import new_database
from tests.probes.test_databases import engine as small_engine  # noqa: F401
from tests.probes.test_examined import LOOKUP, SCAN, SLOW, asked, engine, statements  # noqa: F401
from tests.probes.traces import trace_of

both_servers = pytest.mark.parametrize("small_engine", ["mariadb", "mysql"], indirect=True)


@both_servers
@pytest.mark.parametrize("sessions", [1, 2, 3])
def test_a_lookup_is_not_charged_with_another_clients_scan(engine, asked, sessions):  # noqa: F811
    with multiplexer(engine.url, sessions) as url:
        ours, theirs = sa.create_engine(url), sa.create_engine(url).raw_connection()
        with capture("block") as captured, ours.connect() as connection:
            for _ in range(6):
                assert connection.scalar(LOOKUP) == 7
                theirs.cursor().execute(SCAN.text)
        theirs.close()
        ours.dispose()
    trace = captured.trace()
    assert {span.examined for span in trace.spans} == {None}
    assert not trace.probes_off
    assert len(asked) == 1
    assert tag.SHARED_SESSIONS in trace.roots[0].tags


@both_servers
def test_a_slow_statement_keeps_its_plan(engine, monkeypatch):  # noqa: F811
    monkeypatch.setattr(TRACER, "rules", lambda: Rules(explain_slower_than_ms=1))
    with multiplexer(engine.url) as url:
        ours = sa.create_engine(url)
        with capture("block") as captured, ours.connect() as connection:
            connection.execute(sa.text(SLOW)).all()
        ours.dispose()
    [slow] = [span for span in statements(captured) if span.name == "SELECT things"]
    assert (slow.examined, len(slow.tags[tag.DB_PLAN].splitlines())) == (None, 3)


@pytest.mark.slow
def test_neutron_behind_the_proxy_gets_no_false_scan(database_url, lab_settings):
    with new_database(database_url) as direct, multiplexer(sa.make_url(direct), 8) as url:
        config = {"database": {"connection": url.render_as_string(hide_password=False)}}
        with Lab(dataclasses.replace(lab_settings, config=config)) as lab:
            api = Api(lab, traced=True)
            api.port_on_new_network()
            explanation = explain([trace_of(lab, api.trace_id)])
    assert "scan" not in {finding.kind for finding in explanation.findings}
    assert any("such as ProxySQL" in warning for warning in explanation.warnings)
