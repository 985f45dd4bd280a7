"""The lab changes a database that holds someone's data only when it is told to."""

import dataclasses

import pytest
import sqlalchemy

from neutron_perf.basics.errors import UserError
from neutron_perf.cli.main import main
from neutron_perf.lab import Lab, LabSettings
from neutron_perf.lab.services import database
from tests.lab.client import Api


@pytest.fixture(params=["SQLite", "MariaDB"])
def url(request, tmp_path):
    if request.param == "SQLite":
        yield f"sqlite:///{tmp_path}/theirs.db"
        return
    url = database.private_url(request.getfixturevalue("database_url"))
    database.create(url)
    yield url
    database.drop(url)


def add_data(url):
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
        connection.exec_driver_sql("CREATE TABLE theirs AS SELECT 7 AS n")


def test_only_an_empty_database_is_taken_unasked(url, capsys):
    database.require_permission(LabSettings(config={"database": {"connection": url}}))
    add_data(url)
    for option in (f"database.connection={url}", f"DATABASE.connection = {url}"):
        assert main(["serve", "--port", "0", "--set", option]) == 2
        assert "--allow-database-changes" in capsys.readouterr().err
    assert database.snapshot(url) == {"theirs": [(7,)]}


def test_with_permission_it_is_used_and_never_emptied(url, lab_settings):
    add_data(url)
    settings = dataclasses.replace(
        lab_settings, config={"database": {"connection": url}}, allow_database_changes=True
    )
    for _ in range(2):
        with Lab(settings) as lab:
            Api(lab).create("network")
            assert lab.headers()["X-Auth-Token"] == f"admin@{(lab.folder / 'secret').read_text()}"
            with pytest.raises(UserError, match="would delete others' data"):
                lab.reset()
    tables = database.snapshot(url)
    assert len(tables["networks"]) == 2 and tables["theirs"] == [(7,)]


def test_no_part_of_a_servers_url_chooses_the_database():
    url = sqlalchemy.make_url(database.private_url("mysql://me@db/a?database=b&db=c&charset=utf8"))
    assert url.database.startswith("neutron_perf_") and url.query == {"charset": "utf8"}


def test_saved_rows_are_put_back_in_their_order(tmp_path):
    url = f"sqlite:///{tmp_path}/db"
    with sqlalchemy.create_engine(url).begin() as connection:
        for table in ("first", "second"):
            connection.exec_driver_sql(f"CREATE TABLE {table} (id TEXT PRIMARY KEY, size INT)")
    rows = {"first": [("b", 1), ("c", None), ("a", 3)], "second": []}
    database.restore(url, rows)
    with (tmp_path / "saved").open("w+b") as file:
        saved = database.SavedRows(url, file)
        for _ in range(2):
            database.restore(url, {"first": [("b", 1), ("a", 9)], "second": [("added", 0)]})
            saved.restore()
            assert database.snapshot(url) == rows
