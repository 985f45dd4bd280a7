"""The candidates are diffs that fit Neutron, and a finding's command leads to them."""

import ast
import functools
import json
import shlex
import subprocess
import sys

import pytest

from neutron_perf.cli.main import main, parse
from neutron_perf.explaining.finding import TRIABLE_NAME, Declaration
from neutron_perf.traces.frames import Frame
from neutron_perf.trial import diffs
from neutron_perf.trial.cures import indexing, loading, screening, source
from neutron_perf.trial.cures.candidate import Lead
from neutron_perf.trial.requests import standard
from tests.explaining.test_finding import finding
from tests.trial.changes import stock

RELATIONSHIPS = """
import json
from neutron.db.migration.models import head
from neutron_lib.db import model_base
head.get_metadata()
mappers = model_base.BASEV2.registry.mappers
print(json.dumps({str(each): each.lazy for mapper in mappers for each in mapper.relationships}))
"""


@functools.cache
def files():
    return source.server_files(stock())


def applied(candidate, folder):
    """The new text of each file."""
    folder.mkdir()
    names = [line[6:] for line in candidate.diff.splitlines() if line.startswith("+++ b/")]
    for name in names:
        if stock().path_of(name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(stock().path_of(name).read_bytes())
    diffs.git(folder, "apply", given=candidate.diff.encode(), in_repository=False)
    return {name: (folder / name).read_text() for name in names}


def test_each_relationship_of_neutron_is_found_by_its_name():
    mapped = json.loads(subprocess.check_output([sys.executable, "-c", RELATIONSHIPS]))
    mapped = {name: lazy for name, lazy in mapped.items() if TRIABLE_NAME.fullmatch(name)}
    assert len(mapped) > 150
    found = {name: loading.declaration(files(), Lead(name, "")).strategy for name in mapped}
    assert found == {name: {True: "select"}.get(lazy, lazy) for name, lazy in mapped.items()}


def line_in(file, function):
    text = stock().path_of(file).read_text()
    return Frame(file, text[: text.index(f"def {function}(")].count("\n") + 2, function)


@pytest.mark.parametrize(
    ("name", "file", "function", "option"),
    [
        ("Router.attached_ports", "neutron/db/l3_db.py", "get_routers", "lazy_fields=lazy_fields"),
        ("Port.fixed_ips", "neutron/db/db_base_plugin_v2.py", "get_ports", "orm.lazyload(Port."),
        (
            "PortBinding.port",
            "neutron/plugins/ml2/drivers/l2pop/db.py",
            "_get_active_network_ports",
            "orm.lazyload(ml2_models.",
        ),
    ],
)
def test_candidates_for_the_declaration_and_for_one_query(tmp_path, name, file, function, option):
    lead = Lead(name, "")
    candidates = list(loading.candidates(files(), lead, [line_in(file, function)]))
    changed = [applied(each, tmp_path / str(n)).popitem() for n, each in enumerate(candidates)]
    declared = {
        loading.declaration([source.File(*each)], lead).strategy for each in changed[:2]
    } | {loading.declaration(files(), lead).strategy}
    assert declared == {"select", "selectin", "joined"}
    assert any(option in each.diff for each in candidates[2:])
    assert {name for name, _ in changed[2:]} == {file}
    for _, text in changed:
        ast.parse(text)
        assert max(map(len, text.splitlines())) <= source.WIDTH
        assert "orm." not in text or text.count(source.ORM_IMPORT) == 1


def test_a_backref_that_is_only_a_name():
    text = "import sqlalchemy as sa\n\n\nclass A:\n    é = sa.orm.relationship('B', backref='a')\n"
    first, _ = loading.candidates([source.File("neutron/a.py", text)], Lead("B.a", ""), ())
    assert "backref=orm.backref('a'," in first.diff and "lazy='selectin'))" in first.diff
    assert f"+{source.ORM_IMPORT}" in first.diff


@pytest.mark.parametrize(
    ("name", "text"), [("ports.name", "index=True"), ("subnets.project_id", "sa.Index('ix_subnets")]
)
def test_an_index_comes_with_its_migration(tmp_path, name, text):
    candidate = indexing.candidate(stock(), files(), Lead(name, ""))
    model, migration, head = applied(candidate, tmp_path / "new").values()
    assert (
        model.count(text) == stock().path_of("neutron/db/models_v2.py").read_text().count(text) + 1
    )
    exec(migration, names := {})
    before = stock().path_of(f"{indexing.VERSIONS}/EXPAND_HEAD").read_text()
    assert (names["down_revision"], names["revision"]) == (before.strip(), head.strip())


@pytest.mark.parametrize(
    ("operation", "name", "shape"),
    [
        ("GET /v2.0/routers/{id}", "show router", "crowded"),
        ("PUT /v2.0/routers/{id}/add_router_interface", "add router interface", "crowded"),
        ("rpc sync_routers", "rpc sync_routers", "crowded"),
        ("GET /v2.0/quotas", "list quotas", "usual"),
    ],
)
def test_the_screening_has_the_findings_operation(operation, name, shape):
    screen = screening.screen_for(Lead("Router.gw_port", operation), standard.scenes())
    assert (screen.operations, screen.remark) == ({name}, "")
    assert {scene.shape for scene in screen.scenes} == {shape}


def test_reads_stand_in_for_an_operation_that_try_lacks():
    screen = screening.screen_for(Lead("Router.gw_port", "task sync"), standard.scenes())
    assert "list routers" in screen.operations and "task sync" in screen.remark


def test_a_findings_command_can_be_pasted():
    place, operation = Frame("neutron/db/models/l3.py", 64, "Router"), "GET /v2.0/{id}'; $(x)"
    declared = Declaration(place, "relationship", "Router.gw_port", "lazy='joined'", "lazy='x'")
    found = finding(declaration=declared)
    found.operation = operation
    args = parse(shlex.split(found.try_command)[1:])
    assert (args.finding, args.seen_in) == (declared.name, operation)
    assert "lazy='x'" not in str(declared)
    plugins = place._replace(file="plugin/models.py")
    for other in (declared._replace(what="policy rule"), declared._replace(place=plugins)):
        assert finding(declaration=other).try_command is None


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--finding Port.fixed_ips", "give both"),
        ("--patched --out x", "--out names the folder"),
        ("--finding 3 --seen-in x", "a name like Port.fixed_ips"),
        ("--finding Port.fixed_ips --seen-in x --patched", "does not go with --patched"),
        ("--finding Port.nothing --seen-in x", "declares no relationship Port.nothing"),
        ("--finding nothing.name --seen-in x", "no model for a table nothing"),
    ],
)
def test_bad_input(capsys, words, message):
    assert main(["try", *words.split()]) == 2
    assert message in capsys.readouterr().err
