"""Only a candidate that passed the whole trial is called proved."""

import json
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from neutron_perf.cli.main import main
from neutron_perf.trial.change import Change, apply
from neutron_perf.trial.cures import command, handing_over, regression, search, source
from neutron_perf.trial.cures.candidate import LOADS, Candidate, Lead
from neutron_perf.trial.cures.screening import Screen
from neutron_perf.trial.cures.search import Attempt, Cure
from neutron_perf.trial.requests import standard
from neutron_perf.trial.requests.model import Request, narrowed
from neutron_perf.trial.verdict import judge
from tests.trial import changes
from tests.trial.test_verdict import adding, side


def cure(*trials, name="Port.fixed_ips", is_whole=True):
    keys = "verdict", "safe", "saving"
    tried = [each and SimpleNamespace(**dict(zip(keys, each, strict=True))) for each in trials]
    attempts = [Attempt(number, None, None, [], each) for number, each in enumerate(tried)]
    found = Cure(Lead(name, ""), is_whole, None, attempts)
    return found.status, found.best and found.best.candidate


def test_which_candidate_wins():
    small, large, unreached = ("better", True, 0.1), ("better", True, 0.2), ("better", False, 0.5)
    assert cure(None, small, large, unreached, ("mixed", True, 0.9)) == ("proved", 2)
    assert cure(unreached) == cure(large, is_whole=False) == ("unproved", 0)
    assert cure(None, ("breaks", False, 0.9), ("same", True, 0)) == ("none", None)
    assert cure(("same", True, 0), name="ports.name") == ("proved", 0)


def evidence(folder, change, file="neutron/a.py", remark="", **more):
    outcome = judge(side(), side(change), {})
    candidate = Candidate("Cure", source.diff_of(file, "a\n", "b\n"), LOADS)
    attempt = Attempt(candidate, None, outcome, outcome.operations[-1].pairs, outcome)
    found = Cure(Lead("Port.tags", "x"), True, Screen([], set(), remark), [attempt], **more)
    assert handing_over.document(found, None)["stand_in"] == (remark or None)
    found.test = regression.Test("neutron/tests/test_a.py", "pass\n", "")
    return " ".join(handing_over.write(found, folder).read_text().split())


def test_the_evidence_hides_nothing_that_the_trial_saw(tmp_path):
    def change(step):
        adding({"statements": 1}, {"statements": -50})(step)
        if step.request.operation == "1":
            step.seen["answer"]["ports"].reverse()

    text = evidence(tmp_path, change, remark="All its reads stand in.", is_on_patches=True)
    plain = evidence(tmp_path, adding({"statements": -1}))
    on_patches = "Both sides had neutron-perf's patches"
    for words in (
        "In 3 of them an order differed",
        "1 operation lost",
        "reads stand in",
        on_patches,
    ):
        assert words in text and words not in plain


def test_a_diff_for_two_repositories_says_so(tmp_path):
    gain = adding({"statements": -1})
    text = evidence(tmp_path, gain, "neutron_lib/a.py")
    assert "--exclude='neutron/*'" in text and "--include='neutron/*'" in text
    assert "git apply" not in evidence(tmp_path, gain)


def test_ctrl_c_stops_the_labs_of_a_screening(monkeypatch):
    stopped, is_running = [], threading.Event()

    def record(build, scenes, stopping=None):
        if not build:
            assert is_running.wait(5)
            raise KeyboardInterrupt
        is_running.set()
        stopped.append(stopping and stopping.wait(5))

    stock = side(lambda step: setattr(step, "request", Request("", "", "", operation="list ports")))
    monkeypatch.setattr(search.Search, "_stock_side", lambda *arguments: stock)
    monkeypatch.setattr(search, "apply", lambda base, change, folder: int(change.diffs[0].stem))
    monkeypatch.setattr(search, "record", record)
    scenes = standard.scenes()
    with pytest.raises(KeyboardInterrupt):
        search.Search(changes.stock(), scenes, scenes).cures([Lead("Port.fixed_ips", "list ports")])
    assert stopped == [True]


def tried(capsys, folder, name, operation, operations):
    words = "--finding", name, "--seen-in", operation, "--operations", operations
    status = main(["try", *words, "--shapes", "bare", "--out", str(folder), "--json"])
    document = json.loads(capsys.readouterr().out)
    assert status == (document["cure"] == "none")
    return document


@pytest.mark.slow
def test_the_cure_that_breaks_routers_loses_to_one_for_a_single_query(tmp_path, capsys):
    found = tried(capsys, tmp_path, "Router.attached_ports", "GET /v2.0/routers", "list routers")
    by_title = {each["title"]: each for each in found["candidates"]}
    lazy = by_title["Declare Router.attached_ports with lazy='select'"]
    assert lazy["screening"]["verdict"] == "breaks" and lazy["trial"] is None
    assert (found["cure"], found["verdict"], found["problem"]) == ("unproved", "better", None)
    text = Path(found["diff"]).read_text()
    assert text.startswith("Give Router.attached_ports lazyload() in get_routers\n")
    assert f"+++ b/{found['test']}" in text
    apply(changes.stock(), Change(diffs=[Path(found["diff"])]), tmp_path / "copy")


@pytest.mark.slow
def test_an_index(tmp_path, capsys):
    found = tried(capsys, tmp_path, "ports.name", "GET /v2.0/ports", "show port")
    [listing] = found["candidates"][0]["screening"]["operations"]
    assert listing["changed"]["examined"] < listing["stock"]["examined"] / 4
    assert (found["cure"], found["problem"]) == ("unproved", None)


@pytest.mark.slow
def test_an_audit_tries_its_findings(tmp_path, capsys, monkeypatch):
    few = narrowed(standard.scenes(["bare"]), ["list security group rules"])
    monkeypatch.setattr(command, "_every_scene", lambda settings: few)
    words = "audit --only list --resources security-group-rules --roles admin --sizes 2,8 --try"
    assert main([*words.split(), "--out", str(tmp_path / "run")]) == 0
    text, name = capsys.readouterr().out, "SecurityGroupRule.default_security_group"
    assert f"Try it: neutron-perf try --finding {name} --seen-in" in text
    assert f"Proved: Declare {name} with lazy='joined'." in " ".join(text.split())
    [found] = json.loads((tmp_path / "run/cures/cures.json").read_text())
    assert f"+++ b/{found['test']}" in Path(found["diff"]).read_text()
