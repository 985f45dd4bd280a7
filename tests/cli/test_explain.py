import json
import os
import resource
import subprocess
import sys
import time

import pytest

from neutron_perf.cli.main import main
from neutron_perf.traces.formats import jaeger_writer
from tests.explaining.synthetic import call, request, sql
from tests.explaining.test_detectors import ONCE

REQUEST_ID = "req-0b1c2d3e-0000-4000-8000-00000000abcd"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NEUTRON_PERF_JAEGER_URL", raising=False)


def write(folder, name="slow.json", line=12, table="rules", **tags):
    read = sql(f"SELECT {table}", [f"app.py:{line} in list_things@{line - 1}"])
    (folder / name).write_bytes(jaeger_writer.dumps(request(*[read] * 9, items=9, **tags)))


def test_the_answer_comes_first(tmp_path, capsys):
    write(tmp_path)
    assert main(["explain", "slow.json"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "1 finding in 1 request."
    assert lines[2].startswith("1. Repeated per item in GET /v2.0/things")
    assert lines[4] == "   app.py:12 in list_things"


def test_json_stays_clean_beside_a_bad_file(tmp_path, capsys):
    write(tmp_path)
    (tmp_path / "cut.json").write_text('{"data": [')
    assert main(["explain", ".", "--json"]) == 0
    out, err = capsys.readouterr()
    document = json.loads(out)
    [finding] = document["findings"]
    assert (document["format"], finding["kind"]) == (1, "n-plus-one")
    assert finding["where"] == {"file": "app.py", "line": 12, "function": "list_things"}
    assert err == "neutron-perf: cut.json: it is truncated\n"
    assert document["warnings"] == ["cut.json: it is truncated"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.json"], "missing.json: No such file"),
        (["."], "no trace files"),
        ([REQUEST_ID], "--jaeger"),
        ([REQUEST_ID, "--jaeger", "jaeger:16686"], "must look like"),
        ([".", "--accepted", "missing"], "missing: No such file"),
        ([".", "--html", "trace.json"], "--html"),
        (["loop"], "Too many levels of symbolic links"),
        ([".", "--accepted", "loop"], "Too many levels of symbolic links"),
        ([".", "--html", "~nosuchuser/x.html"], "no such user"),
        (["~nosuchuser/x"], "no such user"),
    ],
)
def test_bad_input_gets_one_line(capsys, arguments, cause):
    os.symlink("loop", "loop")
    assert main(["explain", *arguments]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line


def test_a_request_id_picks_from_a_folder(tmp_path, capsys):
    write(tmp_path)
    write(tmp_path, "wanted.json", table="wanted", request_id=REQUEST_ID)
    main(["explain", ".", REQUEST_ID, "--json"])
    [finding] = json.loads(capsys.readouterr().out)["findings"]
    assert (finding["subject"], finding["requests"]) == ("SELECT wanted", 1)


def test_an_accepted_finding_stays_hidden_when_lines_shift(tmp_path, capsys):
    write(tmp_path)
    assert main(["explain", "slow.json", "--check"]) == 1
    assert main(["explain", "slow.json", "--accept", "1"]) == 0
    write(tmp_path, line=345)
    assert main(["explain", "slow.json", "--check"]) == 0
    assert "Left out: 1 accepted" in capsys.readouterr().out
    write(tmp_path, "other.json")
    other = tmp_path / "other.json"
    other.write_text(other.read_text().replace("list_things", "list_others"))
    assert main(["explain", "other.json", "--check"]) == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [("format 2", "newer"), ("slow a.py:f", "not one of"), ("cascade a.py:12", "function's name")],
)
def test_a_bad_accepted_file_is_refused_and_kept(tmp_path, capsys, text, cause):
    write(tmp_path)
    (tmp_path / "known").write_text(text)
    assert main(["explain", "slow.json", "--accepted", "known", "--accept", "all"]) == 2
    assert cause in capsys.readouterr().err
    assert (tmp_path / "known").read_text() == text


def test_markup_stays_text(tmp_path, capsys):
    write(tmp_path, table="[red]<script>\x1b[2J:smile:")
    assert main(["explain", "slow.json", "-v", "--html", "page.html"]) == 0
    out = capsys.readouterr().out
    assert "[red]<script>\\x1b[2J:smile:" in out
    assert "\x1b" not in out
    page = (tmp_path / "page.html").read_text()
    assert "[red]&lt;script&gt;" in page
    assert "[red]<script>" not in page


def test_escapes_in_file_names_stay_text(tmp_path, capsys):
    write(tmp_path)
    (tmp_path / "\x1b[2J.json").write_text("{")
    outputs = ["--accepted", "\x1b[2J", "--accept", "all", "--html", "\x1b[2J.html"]
    assert main(["explain", ".", *outputs]) == 0
    printed = "".join(capsys.readouterr())
    assert (printed.count("\\x1b[2J"), printed.count("\x1b")) == (4, 0)


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "--html", "run/report.html"],
        ["saved.html", "--html", "saved.html"],
        ["run", "--accept", "all", "--accepted", "run/traces/empty.json"],
        ["run", "--accept", "all", "--accepted", "new.html", "--html", "new.html"],
    ],
)
def test_an_output_destroys_nothing(tmp_path, capsys, arguments):
    (tmp_path / "run/traces").mkdir(parents=True)
    for name in ("run/result.json", "run/report.html", "run/traces/empty.json"):
        (tmp_path / name).touch()
    write(tmp_path, "run/traces/slow.json")
    write(tmp_path, "saved.html")
    before = {file: file.read_bytes() for file in tmp_path.rglob("*.*")}
    assert main(["explain", *arguments]) == 2
    assert "would overwrite" in capsys.readouterr().err
    assert {file: file.read_bytes() for file in tmp_path.rglob("*.*")} == before


def command(*arguments, **options):
    return subprocess.run([sys.executable, "-m", "neutron_perf", "explain", *arguments], **options)


def test_a_small_file_needs_little_address_space(tmp_path):
    write(tmp_path)
    limit = (resource.RLIMIT_AS, (2**29, 2**29))
    done = command("slow.json", preexec_fn=lambda: resource.setrlimit(*limit), capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_closed_pipe_is_no_failed_check(tmp_path):
    write(tmp_path)
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        done = command("slow.json", stdout=pipe, stderr=subprocess.PIPE)
    assert done.returncode in (0, 141)
    assert done.stderr == b""


PROJECT = "0b1c2d3e00004000800000000000abcd"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--since", "90m"], "bc"),
        (["--since", "3h", "--until", "30m"], "ab"),
        (["--project", "0B1C2D3E-0000-4000-8000-00000000ABCD"], "ac"),
        (["--project", PROJECT, "--since", "1h", "--operation", "GET /*"], "c"),
    ],
)
def test_a_window_and_a_project_pick_traces(tmp_path, capsys, flags, expected):
    # The second began before the window, and was still running in it.
    for name, ago_s, us, project in (
        ("a", 7200, 1, PROJECT),
        ("b", 6000, 10**9, "x"),
        ("c", 9, 1, PROJECT),
    ):
        trace = request(name=f"GET /{name}", us=us, project_id=project)
        trace.spans[0].start_us = int((time.time() - ago_s) * 1e6)
        (tmp_path / f"{name}.json").write_bytes(jaeger_writer.dumps(trace))
    assert main(["explain", ".", "--json", *flags]) == 0
    names = sorted(row["name"][-1] for row in json.loads(capsys.readouterr().out)["operations"])
    assert "".join(names) == expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give a file or folder"),
        ([".", "--since", "soon"], "'soon' is not a time"),
        ([".", "--since", "1h", "--until", "2h"], "must be earlier"),
        ([".", "--project", "web"], "no trace of project 'web' among the 1 that were read"),
        ([".", "--project", ""], "no trace of project ''"),
        (["--jaeger", "not-asked", "--limit", "0"], "--limit"),
    ],
)
def test_a_selection_that_cannot_work_says_why(tmp_path, capsys, arguments, cause):
    write(tmp_path)
    assert main(["explain", *arguments]) == 2
    assert cause in capsys.readouterr().err


def test_the_json_has_the_tables_and_every_medium_has_the_sample_rate(tmp_path, capsys):
    for name in "ab":
        write(tmp_path, f"{name}.json", reason="sampled", sample_rate=0.01)
    write(tmp_path, reason="asked", sample_rate=0.01)
    main(["explain", ".", "--json"])
    document = json.loads(capsys.readouterr().out)
    [operation], [statement] = document["operations"], document["statements"]
    assert (operation["count"], operation["median_us"], operation["statements"]) == (3, 1000, 9)
    assert (statement["name"], statement["count"]) == ("SELECT rules by id", 27)
    assert statement["lines"] == [{**statement["where"], "count": 27}]
    assert document["breakdown"] == operation["breakdown"] == {"SQL": 2700, "Python: API": 300}
    assert document["sampling"][0] == {"reason": "sampled", "sample_rate": 0.01, "requests": 2}
    assert (document["provisioning"], document["unfinished"]) == ([], 0)

    main(["explain", ".", "--html", "page.html"])
    for text in (capsys.readouterr().out, (tmp_path / "page.html").read_text()):
        assert "2 sampled at a sample_rate of 0.01, 1 asked for." in " ".join(text.split())


def save(folder, *traces):
    for trace in traces:
        (folder / f"{trace.trace_id}.json").write_bytes(jaeger_writer.dumps(trace))


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (
            sql("UPDATE things", ONCE, "name = ?", us=400_000, rows_examined=900_000),
            sql("UPDATE things", ONCE, "name = ?", us=400_000, rows_examined=1),
        ),
        (
            sql("SELECT things", ONCE, rows=100, objects=800),
            sql("SELECT things", ONCE, "1 JOIN a", rows=400, objects=4, entities="A=4"),
        ),
        (sql("SELECT things", ONCE, us=400_000), sql("SELECT others", ONCE, us=300_000)),
    ],
    ids=["another kind", "another kind of read", "another statement"],
)
def test_an_accepted_finding_hides_no_other_fault_of_its_function(tmp_path, capsys, first, later):
    save(tmp_path, request(first))
    assert main(["explain", ".", "--accept", "all", "--check"]) == 0
    save(tmp_path, request(later))
    capsys.readouterr()
    assert main(["explain", ".", "--check", "--json"]) == 1
    [found] = json.loads(capsys.readouterr().out)["findings"]
    assert later[0] in found["summary"]


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("", 0),
        (" GET /v2.0/things", 0),
        (" | SELECT th*", 0),
        (" GET /v2.0/things | SELECT things  # for now", 0),
        (" | SELECT others", 1),
        (" PUT * | SELECT things", 1),
    ],
)
def test_an_entrys_operation_and_fault_are_both_optional(tmp_path, ending, status):
    save(tmp_path, request(sql("SELECT things", ONCE, us=400_000)))
    (tmp_path / "known").write_text(f"slow-statement app.py:list_things{ending}\n")
    assert main(["explain", ".", "--accepted", "known", "--check"]) == status


@pytest.mark.parametrize(
    ("pattern", "operation"),
    [("DELETE*", "DELETE /v2.0/things/{id}"), ("Core.create_thing", "POST /v2.0/things")],
)
def test_an_operations_pattern_is_for_requests(tmp_path, capsys, pattern, operation):
    create = call("Core.create_thing", sql("DELETE reservations", ONCE))
    save(tmp_path, request(create, name="POST /v2.0/things"))
    save(tmp_path, request(name="DELETE /v2.0/things/{id}"))
    assert main(["explain", ".", "--json", "--operation", pattern]) == 0
    assert [row["name"] for row in json.loads(capsys.readouterr().out)["operations"]] == [operation]


def without_privilege(*arguments):
    """Root may read any folder, until it gives that right up."""
    drop = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    words = [*drop, sys.executable, "-m", "neutron_perf", *arguments]
    return subprocess.run(words, capture_output=True, text=True)


@pytest.mark.parametrize("mode", [0o000, 0o400, 0o100], ids=oct)
def test_a_folder_that_may_not_be_read_is_called_so(tmp_path, mode):
    (tmp_path / "all/locked").mkdir(parents=True)
    write(tmp_path, "all/locked/slow.json")
    write(tmp_path, "all/open.json")
    (tmp_path / "all/locked").chmod(mode)
    try:
        alone = without_privilege("explain", "all/locked")
        within = without_privilege("explain", "all")
        compared = without_privilege("compare", "all/locked", "all")
        trend = without_privilege("trend", "all/locked" if mode & 0o100 else "all")
    finally:
        (tmp_path / "all/locked").chmod(0o700)
    assert (alone.returncode, within.returncode, compared.returncode) == (2, 0, 2)
    for done in (alone, within, compared, trend):
        assert "all/locked: the folder cannot be read: Permission denied" in done.stderr
        assert "has no" not in done.stderr
    assert "Not all was seen: some of the input was not read" in within.stdout


def test_a_new_read_in_an_accepted_loop_is_reported(tmp_path, capsys):
    known, new = (sql(f"SELECT t{n}", [f"app.py:{n} in list_things@11"]) for n in (12, 13))
    save(tmp_path, request(*[known] * 9))
    assert main(["explain", ".", "--accept", "all", "--check"]) == 0
    save(tmp_path, request(*[known, new] * 9))
    assert main(["explain", ".", "--check"]) == 1
    assert "not accepted: SELECT t13" in " ".join(capsys.readouterr().out.split())
    assert main(["explain", ".", "--accept", "all", "--check"]) == 0
