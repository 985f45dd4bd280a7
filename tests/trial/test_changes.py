"""A diff or a checkout becomes a private copy, or gets a clear error."""

import codecs
import os
import subprocess
import sys

import pytest

from neutron_perf.basics.errors import UserError
from neutron_perf.cli.main import main
from neutron_perf.lab import LabSettings
from neutron_perf.trial import lines
from neutron_perf.trial.change import Build, Change, apply, edited_files

FILES = {
    "neutron/__init__.py": "",
    "neutron/kept.py": "one = 1\ntwo = 2\nthree = 3\n",
    "neutron/gone.py": "gone = 1\n",
    "neutron/moved.py": "moved = 1\n",
    "neutron/tests/test_kept.py": "old = 1\n",
    "pyproject.toml": "",
}
MIGRATION = "neutron/db/migration/alembic_migrations/versions/new.py"
EDITS = {
    "neutron/kept.py": ({2}, {2}),
    "neutron/gone.py": ({1}, set()),
    "neutron/moved.py": ({1}, set()),
    "neutron/there.py": (set(), {1}),
    MIGRATION: (set(), {1}),
}
PLAIN = """\
--- a/neutron/kept.py
+++ b/neutron/kept.py
@@ -1,3 +1,3 @@
 one = 1
-two = 2
+two = 4
 three = 3
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def git(folder, *words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    return subprocess.check_output(["git", "-C", folder, *identity, *words])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stock")
    write(folder, FILES | {"neutron/tests/test_kept.py": "another = 1\n"})
    return Build(LabSettings(source=folder))


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "checkout"
    write(folder, FILES)
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Start")
    (folder / "neutron/gone.py").unlink()
    (folder / "neutron/moved.py").rename(folder / "neutron/there.py")
    others = (
        "neutron/tests/test_kept.py",
        "releasenotes/notes/a.yaml",
        "pyproject.toml",
        MIGRATION,
    )
    write(folder, dict.fromkeys(others, "new = 1\n"))
    write(folder, {"neutron/kept.py": "one = 1\ntwo = 4\nthree = 3\n"})
    return folder


def applied(base, tmp_path, data):
    (tmp_path / "my.diff").write_bytes(data)
    return apply(base, Change(diffs=[tmp_path / "my.diff"]), tmp_path / "copies" / "one")


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: data,
        lambda data: codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n"),
        lambda data: data.decode().encode("utf-16"),
        lambda data: data[data.index(b"diff --git") :].rpartition(b"\n-- \n")[0],
    ],
    ids=["format-patch", "bom-crlf", "utf-16", "no-last-newline"],
)
def test_a_commit_as_users_save_it(base, checkout, tmp_path, saved):
    git(checkout, "add", "-A")
    git(checkout, "commit", "-qm", "Change")
    before = contents(base.settings.source)
    git(tmp_path, "init", "-q")  # A repository round the copy has no say.
    changed = applied(base, tmp_path, saved(git(checkout, "format-patch", "-1", "--stdout")))
    assert lines.edits(base, changed) == EDITS
    assert changed.untried == ("pyproject.toml",)
    assert contents(base.settings.source) == before


def test_a_checkout_s_edits(base, checkout, tmp_path):
    os.utime(checkout / "neutron/__init__.py", (1, 1))  # Git likes to note that in its index.
    before = contents(checkout)
    assert "neutron/__init__.py" not in edited_files(checkout, "HEAD")
    stock = apply(base, Change(checkout=checkout, revision="HEAD"), tmp_path / "stock")
    changed = apply(stock, Change(checkout=checkout), tmp_path / "changed")
    assert lines.edits(stock, changed) == EDITS
    assert changed.untried == ("pyproject.toml",)
    assert contents(checkout) == before


def new_file(name, mode="100644"):
    header = f"diff --git a/{name} b/{name}\nnew file mode {mode}\n"
    return f"{header}--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+../..\n"


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", "not a whole unified diff"),
        (PLAIN.replace(" three = 3\n", ""), "not a whole unified diff"),
        (PLAIN.replace("one = 1", "one = 0"), "does not fit this Neutron .*neutron/kept.py"),
        (PLAIN.replace("kept", "absent"), "does not fit this Neutron .*neutron/absent.py"),
        (PLAIN.replace("a/", "").replace("b/", ""), "changes no code .* a/neutron/"),
        (new_file("neutron/tests/test_new.py"), "changes no code"),
        (PLAIN + new_file("neutron/../../escaped.py"), "outside Neutron"),
        (PLAIN + new_file("neutron/link", "120000"), "makes a link"),
    ],
)
def test_a_bad_diff_gets_a_reason_and_writes_nothing_outside(base, tmp_path, text, error):
    with pytest.raises(UserError, match=error):
        applied(base, tmp_path, text.encode())
    assert {path.name for path in tmp_path.iterdir()} == {"my.diff", "copies"}
    assert [path.name for path in (tmp_path / "copies").iterdir()] == ["one"]


def test_a_link_in_the_source_does_not_lead_a_diff_back(tmp_path):
    write(tmp_path, {"source/neutron/__init__.py": "", "real.py": FILES["neutron/kept.py"]})
    (tmp_path / "source/neutron/kept.py").symlink_to(tmp_path / "real.py")
    changed = applied(Build(LabSettings(source=tmp_path / "source")), tmp_path, PLAIN.encode())
    assert "two = 4" in changed.path_of("neutron/kept.py").read_text()
    assert (tmp_path / "real.py").read_text() == FILES["neutron/kept.py"]


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ("", "name a change"),
        ("--diff a --only 1", "--only and --skip"),
        ("--patched --against HEAD", "--against needs --source"),
        ("--patched --operations nothing", "no operation matches 'nothing'"),
        ("--patched --shapes huge", "not one of bare, usual, crowded"),
        ("--source CHECKOUT --against nowhere", "has no revision nowhere"),
        ("--source CHECKOUT --diff /nowhere.diff", "cannot read /nowhere.diff"),
    ],
)
def test_bad_flags(checkout, capsys, words, error):
    assert main(["try", *words.replace("CHECKOUT", str(checkout)).split()]) == 2
    assert error in capsys.readouterr().err


def test_the_copies_go_even_if_the_command_is_killed(tmp_path):
    program = """
import os
from neutron_perf.trial.scratch import scratch_folder
with scratch_folder() as folder:
    print(folder, flush=True)
    os.kill(os.getpid(), 9)
"""
    # This returns once the keeper, which shares the errors' pipe, has ended too.
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert done.stdout.startswith(bytes(tmp_path))
    assert not list(tmp_path.iterdir())


def test_a_checkout_without_edits(checkout, capsys):
    git(checkout, "add", "-A")
    git(checkout, "commit", "-qm", "Change")
    assert main(["try", "--source", str(checkout)]) == 2
    assert "--against HEAD~1" in capsys.readouterr().err
