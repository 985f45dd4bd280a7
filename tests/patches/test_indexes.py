"""The indexes go in and out by a command, and stock Neutron can always migrate the database."""

import subprocess
import sys
from pathlib import Path

import pytest
import sqlalchemy

from neutron_perf.lab.data import dump, dump_file
from neutron_perf.lab.indexes import main
from neutron_perf.patching import applying, indexes
from tests.lab.data.test_dump import mysqldump, new_database
from tests.patches.shipped import STOCK

RELEASED = Path(__file__).with_name("released")
OURS = {(table, f"neutron_perf_{table}_{column}", column) for table, column in indexes.COLUMNS}


@pytest.fixture(scope="module")
def stock_dump(labs_on_mariadb, tmp_path_factory):
    file = tmp_path_factory.mktemp("dump") / "neutron.sql"
    file.write_bytes(mysqldump(labs_on_mariadb[0].database_url))
    return dump_file.examine(file)


@pytest.fixture
def url(stock_dump, database_url):
    """A copy of stock Neutron's database."""
    with new_database(database_url) as url:
        dump.load(stock_dump, url)
        yield url


def engine(url):
    return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)


def execute(url, *statements):
    with engine(url).begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def indexes_of(url):
    found = sqlalchemy.inspect(engine(url)).get_multi_indexes()
    return {
        (table, index["name"], *index["column_names"])
        for (_, table), its in found.items()
        for index in its
    }


def run(action, url, *options):
    return main([action, "--database", url, *options])


def test_they_go_in_once_and_come_out_again(url, tmp_path, capsys):
    stock = indexes_of(url)
    (config := tmp_path / "neutron.conf").write_text(f"[database]\nconnection = {url}\n")
    assert run("create", url, "--sql") == 0
    printed = capsys.readouterr().out
    assert indexes_of(url) == stock and printed.count("CREATE INDEX") == len(OURS)

    for expected in (printed, "-- Nothing to do.\n"):
        assert main(["create", "--config-file", str(config)]) == 0
        assert (capsys.readouterr().out, indexes_of(url)) == (expected, stock | OURS)
    for _ in range(2):
        assert (run("drop", url), indexes_of(url)) == (0, stock)


def test_an_index_of_the_operator_or_for_a_foreign_key_stays(url, capsys):
    stock = indexes_of(url)
    execute(
        url,
        "CREATE INDEX ix_ports_name ON ports (name, status)",
        "CREATE INDEX neutron_perf_trunks_name ON trunks (name, status)",
    )
    theirs = indexes_of(url) - stock
    assert len(indexes.change("create", url)) == len(OURS) - len(theirs)
    execute(
        url, "ALTER TABLE ipamsubnets ADD FOREIGN KEY (neutron_subnet_id) REFERENCES subnets(id)"
    )
    assert run("drop", url) == 0
    assert indexes_of(url) - stock == theirs | {each for each in OURS if each[0] == "ipamsubnets"}
    assert "a foreign key needs it" in capsys.readouterr().err


def test_a_database_that_has_the_released_migration_finds_its_way_back(url, tmp_path, capsys):
    (config := tmp_path / "neutron.conf").write_text(f"[database]\nconnection = {url}\n")

    def upgrade(folder):
        program = "from neutron.db.migration.cli import main; main()"
        command = [sys.executable, "-c", program, "--config-file", config, "upgrade", "heads"]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True)

    stock = indexes_of(url)
    applying.patched_copy(STOCK, tmp_path, RELEASED)
    assert upgrade(tmp_path).returncode == 0
    assert len(indexes_of(url) - stock) == len(OURS)
    refusal = upgrade(STOCK)
    assert refusal.returncode and indexes.PATCH_REVISION in refusal.stderr + refusal.stdout
    assert run("drop", url) == 2 and "`adopt` first" in capsys.readouterr().err

    for _ in range(2):
        assert (run("adopt", url), indexes_of(url)) == (0, stock | OURS)
    accepted = upgrade(STOCK)
    assert accepted.returncode == 0, accepted.stderr
    assert (run("drop", url), indexes_of(url)) == (0, stock)


def test_a_patched_lab_has_them(labs_on_mariadb, stock_lab, patched_lab):
    for labs in (labs_on_mariadb, (stock_lab, patched_lab)):
        stock, patched = (indexes_of(lab.database_url) for lab in labs)
        assert patched ^ stock == OURS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot read the configuration"),
        ("nonsense", "cannot read the configuration"),
        ("[database]\n", "there is no [database] connection"),
        ("[database]\nconnection = secret", "must look like"),
        ("[database]\nconnection = mysql+pymysql://user:secret@127.0.0.1/", "must look like"),
        ("[database]\nconnection = sqlite:///:memory:", "not Neutron's database"),
    ],
)
def test_bad_input_is_named(tmp_path, capsys, text, message):
    config = tmp_path / "neutron.conf"
    if text:
        config.write_text(text)
    assert main(["create", "--config-file", str(config)]) == 2
    error = capsys.readouterr().err
    assert message in error and "secret" not in error
