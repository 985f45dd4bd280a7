"""Neutron on MySQL itself. The probes' own tests run there too."""

import dataclasses

import pytest
import sqlalchemy as sa

from neutron_perf import explain
from neutron_perf.lab import Lab
from neutron_perf.lab.data import dump, dump_file, dump_sql, tables
from neutron_perf.lab.data.dump_file import Statement
from tests.cli.test_check import check  # noqa: F401
from tests.databases.servers import execute, installed
from tests.lab.client import Api
from tests.lab.data.test_dump import contents, mysqldump, new_database
from tests.probes.traces import trace_of

NO_KEY = """
    CREATE TABLE notes (
        n int, word varchar(9) DEFAULT (lower('X')), made datetime DEFAULT (now()),
        id varchar(36) DEFAULT (uuid()), more int GENERATED ALWAYS AS (n + 1),
        KEY unused (n) INVISIBLE
    )
"""


@pytest.fixture(scope="module")
def filled(mysql_url, lab_settings):
    with Lab(dataclasses.replace(lab_settings, database=mysql_url, fill=1500)) as lab:
        yield lab


def test_a_scan_is_found_in_a_filled_lab(filled):
    api = Api(filled, traced=True)
    assert api.succeed("GET", "ports?mac_address=fa:16:3e:00:00:00") == {"ports": []}
    [scan] = [f for f in explain([trace_of(filled, api.trace_id)]) if f.kind == "scan"]
    assert "mac_address" in scan.summary + scan.suggestion
    assert "table=ports" in scan.plan


def test_its_own_dump_loads_whole_on_both_servers(filled, database_url, tmp_path, caplog):
    url = sa.make_url(filled.database_url)
    generating = "SET sql_generate_invisible_primary_key = ON"
    execute(url.port, f"USE {url.database}", generating, NO_KEY, "INSERT notes (n) VALUES (1), (2)")
    text = mysqldump(url, program=installed("MYSQL") / "bin" / "mysqldump")
    assert b"INVISIBLE */,\n" in text
    assert b"GTID_PURGED" in text.split(b",\n")[0][-200:]
    (tmp_path / "dump.sql").write_bytes(text)
    original = contents(filled.database_url)
    for server in (database_url, filled.settings.database):
        with new_database(server) as copy:
            dump.load(dump_file.examine(tmp_path / "dump.sql"), copy)
            copied = contents(copy)
            with tables.opened(copy) as opened:
                assert opened.column("SELECT my_row_id + more FROM notes ORDER BY n") == [3, 5]
                plan = "EXPLAIN FORMAT=JSON SELECT n FROM notes WHERE n = 1"
                assert "unused" not in opened.column(plan)[0]
        # Agents beat meanwhile, and MariaDB shows the generated key.
        assert {t for t in original if original[t] != copied[t]} <= {"agents", "notes"}
    assert "Left out" not in caplog.text


@pytest.mark.parametrize(
    "column",
    [
        b"`a` text DEFAULT (load_file('/etc/passwd'))",
        b"`a` int DEFAULT ((select 1))",
        b"`a` int /*!80023 INVISIBLE, `b` int */",
        b"`a` int GENERATED ALWAYS AS (sleep(9))",
    ],
)
def test_other_expressions_and_comments_are_refused(column):
    statement = Statement(1, "", "utf8mb4", "CREATE", "notes", b"(\n%b\n)" % column)
    with pytest.raises(dump_sql.Refused, match="more than columns"):
        dump_sql.rewritten(statement, ())


@pytest.mark.parametrize(
    "words",
    [
        ["-k", "life_cycles"],
        pytest.param([], marks=pytest.mark.slow),
        pytest.param(["--patched"], marks=pytest.mark.slow),
    ],
)
def test_check_passes_an_untouched_neutron(check, mysql_url, words):  # noqa: F811
    status, output = check("--database", mysql_url, "--exact", *words)
    assert status == 0, output
