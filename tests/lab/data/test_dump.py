"""Dumps that the real mysqldump made of a real Neutron's database."""

import bz2
import contextlib
import dataclasses
import gzip
import io
import json
import lzma
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile

import psutil
import pytest
import requests
import sqlalchemy

from neutron_perf.basics.errors import UserError
from neutron_perf.cli.main import main
from neutron_perf.lab import Lab, LabSettings
from neutron_perf.lab.client import Client
from neutron_perf.lab.data import dump, dump_file, tables
from neutron_perf.lab.services import database
from neutron_perf.lab.serving import instructions
from tests.export.samples import wait_for

ATTRIBUTES = "standardattributes"
ODD_TEXT = 'ñ网et\'; DROP TABLE `ports`; -- \\ "x"\n);'


def mysqldump(url, *options, program=None):
    program = program or shutil.which("mysqldump") or pytest.skip("mysqldump is not on PATH")
    url = sqlalchemy.make_url(url)
    server = ["--no-defaults", "-h", url.host, "-P", str(url.port or 3306), "-u", url.username]
    environment = os.environ | {"MYSQL_PWD": url.password or ""}
    return subprocess.check_output([program, *server, *options, url.database], env=environment)


def contents(url):
    with tables.opened(url) as opened:
        return {name: set(opened.rows(name)) for name in opened.names()}


@contextlib.contextmanager
def new_database(server_url):
    url = database.private_url(server_url)
    database.create(url)
    try:
        yield url
    finally:
        database.drop(url)


@pytest.fixture(scope="module")
def original(real_lab):
    admin = Client(real_lab.url, real_lab.headers())
    network = admin.create("networks", description=ODD_TEXT)
    admin.create("subnets", network_id=network["id"], cidr="10.77.0.0/24", ip_version=4)
    port = admin.create("ports", network_id=network["id"])
    router = admin.create("routers")
    real_lab.agent.wait_until_idle()
    yield real_lab.database_url, network, port, router
    admin.delete("routers", router["id"])
    admin.delete("ports", port["id"])
    admin.delete("networks", network["id"])
    admin.close()


@pytest.fixture(scope="module")
def text(original):
    return mysqldump(original[0], "--databases")


@pytest.fixture
def load(database_url, tmp_path):
    def load(data):
        (tmp_path / "dump.sql").write_bytes(data)
        examined = dump_file.examine(tmp_path / "dump.sql")
        with new_database(database_url) as url:
            dump.load(examined, url)
            return contents(url)

    return load


def assert_closed_to_others(lab, network, tmp_path):
    """Asked as the printed lines ask, and as a user would who cannot read the lab's folder."""
    secret = (lab.folder / "secret").read_text()

    def status(token):
        headers = {"X-Auth-Token": token} if token else {}
        with requests.Session() as session:
            session.trust_env = False
            return session.get(f"{lab.url}/v2.0/networks", headers=headers, timeout=120).status_code

    for token in (None, "admin", "notused", "admin@", f"admin@{secret[:-1]}", "admin@é", secret):
        assert status(token) == 401
    for cloud in json.loads(lab.clouds_file.read_text())["clouds"].values():
        assert status(cloud["auth"]["token"]) == 200
    printed = instructions(lab, None, None)
    [curl] = [line for line in printed.splitlines() if "curl" in line]
    curl = curl.replace("member", f"member:{network['project_id']}")
    answer = subprocess.check_output(["sh", "-c", curl], env=os.environ | {"no_proxy": "*"})
    assert network["id"] in answer.decode()

    wait_for(lambda: list(lab.trace_folder.glob("*.json")) and list(tmp_path.rglob("*.zip")))
    files = [path for path in tmp_path.rglob("*") if path.is_file() and path.parent != tmp_path]
    assert not [path for path in (lab.folder, *files) if path.stat().st_mode & 0o077]
    holders = {path.name for path in files if secret.encode() in path.read_bytes()}
    assert holders == {"secret", "clouds.yaml"}
    commands = [psutil.Process(pid).cmdline() for pids in lab.pids.values() for pid in pids]
    assert secret not in repr([printed, commands, lab.description, lab.settings])


def test_a_lab_serves_a_copy_and_leaves_the_original(original, text, lab_settings, tmp_path):
    url, network, port, router = original
    before = contents(url)
    # As in a cloud that runs OVN.
    edited = text.replace(b"'single_node'", b"'ovn'").replace(b"'vxlan',NULL", b"'geneve',NULL")
    assert b"'ovn'" in edited and b"'geneve',NULL" in edited
    (tmp_path / "dump.sql.gz").write_bytes(gzip.compress(edited))
    settings = dataclasses.replace(lab_settings, database=url, from_dump=tmp_path / "dump.sql.gz")
    folders = {name: tmp_path / name for name in ("folder", "trace_folder", "counters")}
    for folder in folders.values():
        folder.mkdir(0o755)
    settings = dataclasses.replace(settings, **folders)
    with Lab(settings) as lab, contextlib.closing(Client(lab.url, lab.headers())) as admin:
        assert lab.description.dump_ports == len(before["ports"])
        assert admin.show("networks", network["id"])["description"] == ODD_TEXT
        added = admin.create("ports", network_id=network["id"])
        assert added["fixed_ips"] != port["fixed_ips"]
        admin.delete("routers", router["id"])
        admin.delete("networks", admin.create("networks")["id"])
        lab.reset()
        assert [each["id"] for each in admin.list("ports", network_id=network["id"])] == [
            port["id"]
        ]
        assert admin.show("routers", router["id"])
        assert_closed_to_others(lab, network, tmp_path)
    assert contents(url) == before


def test_check_runs_on_a_dump_and_keeps_its_folder_private(original, text, tmp_path):
    (tmp_path / "dump.sql").write_bytes(text)
    command = [sys.executable, "-m", "neutron_perf", "check", "--from-dump", "dump.sql"]
    command += ["--database", original[0], "--baselines", "baselines", "--update", "--out", "run"]
    subprocess.run([*command, "-k", "several_fixed_ips"], cwd=tmp_path, check=True)
    assert (tmp_path / "run/result.json").exists()
    assert not (tmp_path / "run").stat().st_mode & 0o077


@pytest.mark.slow
def test_a_dump_of_an_older_release_is_migrated_and_a_later_one_refused(database_url, tmp_path):
    old, new = tmp_path / "old.sql", tmp_path / "new.sql"
    with Lab(LabSettings(release="26", database=database_url, fill=200)) as lab:
        old.write_bytes(mysqldump(lab.database_url))
    with Lab(LabSettings(database=database_url, from_dump=old)) as lab:
        with contextlib.closing(Client(lab.url, lab.headers())) as admin:
            assert len(admin.list("ports")) == 200
        new.write_bytes(mysqldump(lab.database_url))
    with pytest.raises(UserError, match=r"Neutron 26.* cannot migrate .*--release"):
        Lab(LabSettings(release="26", database=database_url, from_dump=new)).__enter__()


@pytest.mark.parametrize(
    "options",
    [
        ["--compact", "--complete-insert", "--hex-blob", "--skip-extended-insert"],
        ["--skip-comments", "--replace", "--no-autocommit", "--order-by-primary"],
    ],
)
def test_the_options_of_mysqldump_change_no_row(original, load, options, caplog):
    saved_on_windows = b"\xef\xbb\xbf" + mysqldump(original[0], *options).replace(b"\n", b"\r\n")
    assert load(saved_on_windows) == contents(original[0])
    assert not [message for message in caplog.messages if "no password" not in message]


def test_latin1_says_that_it_may_have_lost_characters(original, load, caplog):
    text = mysqldump(original[0], "--default-character-set=latin1")
    assert ODD_TEXT.replace("网", "?") in {cell for row in load(text)[ATTRIBUTES] for cell in row}
    assert "the dump is in latin1, where mysqldump writes ?" in caplog.text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--skip-opt"], "AUTO_INCREMENT.*--skip-opt"),
        (["--skip-create-options"], "--skip-create-options"),
        (["--compatible=ansi"], "--compatible"),
        (["--compatible=mysql323"], "--compatible|latin1"),
        (["--no-data"], "--no-data"),
        (["--no-create-info"], "--no-create-info"),
        (["--xml"], "--xml"),
        (["--compact", "--default-character-set=latin1"], "not in UTF-8.*latin1"),
    ],
)
def test_an_option_that_spoils_the_dump_is_named(original, tmp_path, options, cause):
    (tmp_path / "dump.sql").write_bytes(mysqldump(original[0], *options))
    with pytest.raises(UserError, match=cause):
        dump_file.examine(tmp_path / "dump.sql")


def test_a_lab_does_not_start_on_a_dump_that_lacks_a_table(original, lab_settings, tmp_path):
    url, file = original[0], tmp_path / "dump.sql"
    file.write_bytes(mysqldump(url, f"--ignore-table={sqlalchemy.make_url(url).database}.tags"))
    with pytest.raises(UserError, match="lacks tables that Neutron needs: tags;"):
        Lab(dataclasses.replace(lab_settings, database=url, from_dump=file)).__enter__()


def test_rows_that_were_left_out_are_named(original, text, database_url, tmp_path, caplog):
    (tmp_path / "dump.sql").write_bytes(text)
    examined = dump_file.examine(tmp_path / "dump.sql")
    with new_database(database_url) as url:
        dump.load(examined, url)
        caplog.clear()
        dump.require_whole(examined, url, ["ports"])
        assert not caplog.messages
        with tables.opened(url) as opened:
            rows = [row for row in opened.rows(ATTRIBUTES) if ODD_TEXT not in row]
            opened.make_equal(ATTRIBUTES, rows)
        dump.require_whole(examined, url, ["ports"])
        assert f"lacks rows of {ATTRIBUTES} that" in caplog.text
        with tables.opened(url) as opened:
            opened.make_equal("ports", [])
        with pytest.raises(UserError, match=r"no rows of ports, .*--ignore-table-data"):
            dump.require_whole(examined, url, ["ports"])


@pytest.mark.parametrize("packer", [gzip, bz2, lzma])
def test_a_packed_dump_is_read_whatever_its_name(text, tmp_path, packer):
    (tmp_path / "plain.gz").write_bytes(text)
    (tmp_path / "packed").write_bytes(packed := packer.compress(text))
    plain, unpacked = (dump_file.examine(tmp_path / name) for name in ("plain.gz", "packed"))
    assert list(plain.statements()) == list(unpacked.statements())
    flipped = packed[:200] + bytes(byte ^ 0x55 for byte in packed[200:210]) + packed[210:]
    for spoilt, cause in ((packed[:-100], "cut short"), (flipped, "damaged")):
        (tmp_path / "packed").write_bytes(spoilt)
        with pytest.raises(UserError, match=cause):
            dump_file.examine(tmp_path / "packed")


def as_zip(text):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("d.sql", text)
    return buffer.getvalue()


def as_tar(text):
    member = tarfile.TarInfo("d.sql")
    member.size = len(text)
    return member.tobuf() + text


def test_nothing_but_the_copy_is_touched(original, text, load, database_url, tmp_path, caplog):
    with new_database(database_url) as bystander:
        name = sqlalchemy.make_url(bystander).database
        with sqlalchemy.create_engine(bystander).begin() as connection:
            connection.exec_driver_sql("CREATE TABLE kept AS SELECT 1 AS one")
        extra = f"""
            \\! touch {tmp_path}/made
            system touch {tmp_path}/made
            SELECT 1 INTO OUTFILE '{tmp_path}/made';
            DROP DATABASE {name};
            DELETE FROM {name}.kept;
            CREATE TABLE `elsewhere` (
              `a` int(11) DEFAULT NULL
            ) ENGINE=MyISAM DATA DIRECTORY='{tmp_path}' COLLATE=utf8mb4_from_the_future;
            DELIMITER ;;
            CREATE TRIGGER t AFTER INSERT ON elsewhere FOR EACH ROW
            INSERT INTO {name}.kept VALUES (2);;
            DELIMITER ;
            INSERT INTO `elsewhere` VALUES (7);
            USE `{name}`;
            DROP TABLE kept;
            INSERT INTO `kept` VALUES (3);
        """
        assert load(text + extra.encode()) == contents(original[0]) | {"elsewhere": {(7,)}}
        assert contents(bystander) == {"kept": {(1,)}}
    assert [file.name for file in tmp_path.iterdir()] == ["dump.sql"]
    assert "Left out 6 lines" in caplog.text


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("INSERT INTO `other`.`ports` VALUES (1);", "another database"),
        ("CREATE TABLE other.made (\n`a` int\n);", "another database"),
        ("INSERT INTO `ports` SELECT * FROM other.ports;", "plain values"),
        ("INSERT INTO `ports` VALUES (LOAD_FILE('x'));", "plain values"),
        ("INSERT INTO `ports` VALUES ('a'); DELETE FROM other.ports;", "plain values"),
        ("INSERT INTO `ports` VALUES ('a\\\\'), (other.f('b'));", "plain values"),
        ("CREATE TABLE `t` (\n`a` int\n) SELECT 1 AS a FROM (other.t\n);", "columns, keys"),
        ("CREATE TABLE `t` (\n`a` int REFERENCES `other`.`t` (`a`)\n);", "columns, keys"),
        ("CREATE TABLE `t` (\n`a` blob DEFAULT LOAD_FILE('x')\n);", "columns, keys"),
        ("CREATE TABLE `t` (\n`a` blob DEFAULT `load_file`('x')\n);", "columns, keys"),
        ("CREATE TABLE `t` (\n`a` int DEFAULT (`sleep`(1))\n);", "columns, keys"),
        ("CREATE TABLE `t` (\n`a` int,\nKEY `k` (`a`,(`f`(1)))\n);", "columns, keys"),
        ("CREATE TABLE `t` LIKE other.t;", "columns, keys"),
        ("ALTER TABLE `ports` RENAME other.ports;", "alters a table"),
        ("SET NAMES gbk;\nINSERT INTO `ports` VALUES (1);", "is in gbk"),
        ("INSERT INTO `absent` VALUES (1);", "the database refused it"),
    ],
)
def test_a_statement_that_mysqldump_does_not_write_is_refused(text, load, statement, cause):
    opening, use, rest = text.partition(b"\nUSE ")
    name, _, rest = rest.partition(b"\n")
    with pytest.raises(UserError, match=rf"dump.sql, line \d+: .*{cause}"):
        load(b"%b\n%b\n%b" % (opening + use + name, statement.encode(), rest))


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        ("d.sql", lambda text: text[: text.rindex(b"DROP TABLE")], "cut short"),
        ("d.sql", lambda text: text[: text.rindex(b"INSERT INTO") + 40], "line .* has no end"),
        ("d.sql.zst", lambda text: bytes.fromhex("28b52ffd0458"), "compressed with zstd"),
        ("d.sql", lambda text: text.replace(b"\n", b"\r"), "CR alone"),
        ("d.zip", as_zip, "a zip archive"),
        ("d.tgz", lambda text: gzip.compress(as_tar(text)), "a tar archive"),
        ("d.sql.gz", lambda text: gzip.compress(gzip.compress(text)), "compressed twice"),
        ("d.sql", lambda text: text.decode().encode("utf-16"), "UTF-16"),
        ("d.sql", lambda text: text.decode().encode("latin1", "replace"), "line .* latin1"),
        ("d.sql", lambda text: b"", "does not create alembic_version, networks"),
        ("d.sql", lambda text: text.replace(b"`ports`", b"`instances`"), "does not create ports"),
        ("d.sql", lambda text: text + text.replace(b"USE `", b"USE `second_"), "several"),
        ("d.sql", lambda text: text.replace(b"INSERT INTO", b"-- "), "--no-data"),
    ],
)
def test_a_truncated_or_foreign_dump_is_named(text, tmp_path, name, spoil, cause):
    (tmp_path / name).write_bytes(spoil(text))
    with pytest.raises(UserError, match=cause):
        dump_file.examine(tmp_path / name)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"database": None}, "needs --database"),
        ({"config": {"database": {"connection": "sqlite:////x"}}}, "of its own"),
        ({"backend": "ovs"}, "simulated agent"),
        ({"fill": 100}, "one of them"),
    ],
)
def test_settings_that_could_reach_beyond_the_copy_are_refused(tmp_path, fields, cause):
    settings = LabSettings(**{"database": "mysql://", "from_dump": tmp_path / "d.sql"} | fields)
    with pytest.raises(UserError, match=cause):
        Lab(settings).__enter__()


@pytest.mark.parametrize("command", [["serve"], ["run", "trunk"], ["audit"]])
@pytest.mark.parametrize(
    "flag", ["--from-dump=d.sql", "--set=database.connection=x", "--allow-database-changes"]
)
def test_a_clouds_traces_do_not_go_to_a_jaeger_without_a_login(command, flag, capsys):
    assert main([*command, flag, "--jaeger"]) == 2
    assert "--jaeger has no login" in capsys.readouterr().err
