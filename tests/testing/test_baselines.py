import os
import re
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

from neutron_perf.basics.errors import UserError
from neutron_perf.compare.fingerprints import Counts
from neutron_perf.testing.baseline_file import BaselineFile
from neutron_perf.testing.baselines import BaselineWarning, Perf

pytestmark = pytest.mark.usefixtures("outside_ci")

GOOD = "baselines:\n  t:\n    a:\n      SELECT x: [1, 2, 3]\nformat: 1\n"


@pytest.fixture
def file(tmp_path):
    return BaselineFile(tmp_path / "test_x.perf.yaml")


def hold(file, *steps, **options):
    with Perf(file, "t", **options).baseline():
        for step in steps:
            step()


def test_recorded_then_held_whatever_the_order_ids_and_lists(shop, file):
    with pytest.warns(BaselineWarning, match="Recorded"):
        hold(file, shop.books_at_once, lambda: shop.shelves(0))
    recorded = file.path.read_text()
    assert "      SELECT books by shelf_id: [1, 6, 6]\n" in recorded
    hold(file, lambda: shop.shelves(2, 77, 78), shop.books_at_once)
    assert file.path.read_text() == recorded


def test_more_fails_less_warns_and_the_flag_updates(shop, file):
    hold(file, shop.books_at_once, update=True)
    with pytest.raises(AssertionError) as failure:
        hold(file, shop.books_lazily, lambda: shop.shelves(0))
    text = str(failure.value)
    assert "statements 2 -> 5, rows 9 -> 10" in text and "in books_lazily" in text
    assert "SELECT books by shelf_id\n      grew: statements 1 -> 3" in text
    assert "SELECT shelves by id\n      new: statements 0 -> 1" in text
    with pytest.warns(BaselineWarning, match="costs less"):
        hold(file, shop.shelves)
    hold(file, shop.books_lazily, update=True)
    hold(file, shop.books_lazily)


def test_a_cheaper_block_passes_though_one_statement_does_more(shop, file):
    hold(file, shop.books_lazily, update=True)
    with pytest.warns(BaselineWarning) as warned:
        hold(file, shop.books_by_join)
    text = str(warned.pop(BaselineWarning).message)
    assert text.startswith(
        "t costs less than its baseline in test_x.perf.yaml: statements 4 -> 1, rows 9 -> 6. "
        "The same: objects 9."
    )
    assert "grew: rows 3 -> 6, objects 3 -> 9" in text and "Which line changed is not known" in text


def test_a_failure_keeps_what_rose_apart_from_what_fell(shop, file):
    hold(file, shop.books_by_join, shop.shelves, lambda: shop.shelves(0), update=True)
    with pytest.raises(AssertionError) as failure:
        hold(file, shop.books_lazily)
    assert str(failure.value).startswith(
        "t exceeds its baseline in test_x.perf.yaml: statements 3 -> 4. "
        "Lower: rows 10 -> 9, objects 13 -> 9.\n"
    )


def test_a_saving_does_not_pay_for_a_new_loop(shop, file):
    hold(file, *[shop.shelves] * 5, update=True)
    with pytest.warns(BaselineWarning, match="costs less"):
        hold(file, shop.books_at_once)
    with pytest.raises(AssertionError) as failure:
        hold(file, shop.books_lazily)
    assert str(failure.value).startswith(
        "t repeats a statement more often than its baseline in test_x.perf.yaml: SELECT books: "
        "statements 0 -> 3, rows 0 -> 6, objects 0 -> 6. Lower: statements 5 -> 4, rows 15 -> 9"
    )


def test_a_new_statement_that_saves_nothing_fails(shop, file):
    hold(file, lambda: shop.shelves(0, 1), update=True)
    with pytest.raises(AssertionError, match=r"runs other statements .* saves nothing") as failure:
        hold(file, lambda: shop.books_on(0))
    assert "exceeds" not in str(failure.value) and "in books_on" in str(failure.value)


def test_the_busiest_line_is_not_blamed_for_what_another_added(shop, file):
    hold(file, *[shop.shelves] * 3, update=True)
    with pytest.raises(AssertionError) as failure:
        hold(file, *[shop.shelves] * 3, shop.books_at_once)
    assert re.search(
        r"statements 3 -> 4.*\n +run 3 times by .* in shelves\n +run 1 time by .* in books_at",
        str(failure.value),
    )


def test_a_rewrite_passes_unless_it_costs_more(shop, file):
    hold(file, shop.shelves, update=True)
    with warnings.catch_warnings():
        warnings.simplefilter("error", BaselineWarning)
        hold(file, lambda: shop.shelves(0, 1, 2))
    with pytest.warns(BaselineWarning, match="costs less"):
        hold(file, lambda: shop.shelves(0))
    hold(file, lambda: shop.shelves(0), update=True)
    with pytest.raises(AssertionError, match="rows 1 -> 3"):
        hold(file, shop.shelves)


def test_a_baseline_of_nothing_still_holds(shop, file):
    hold(file, update=True)
    with pytest.raises(AssertionError, match="statements 0 -> 1"):
        hold(file, shop.shelves)


def test_in_ci_a_missing_baseline_fails(shop, file, monkeypatch):
    monkeypatch.setenv("CI", "true")
    with pytest.raises(AssertionError, match=r"no baseline for 't' on neutron .* sqlite"):
        hold(file, shop.shelves)
    assert not file.path.exists()


def test_platforms_share_an_entry_until_they_differ(file):
    one, two = {"SELECT x": Counts(1, 1, 1)}, {"SELECT x": Counts(2, 1, 1)}
    for platform, baseline in [("a", one), ("b", two), ("c", one)]:
        file.record("t", platform, baseline)
    assert "    a, c:\n" in file.path.read_text()
    file.record("t", "c", two)
    assert file.read() == {"t": {"a": one, "b": two, "c": two}}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no format number"),
        (GOOD[:-10], "cut short"),
        (GOOD.replace("format: 1", "format: 2"), "format 2 is newer"),
        (GOOD.replace("3]", "x]"), "three counts"),
        (GOOD.replace("  t:", "  t: {}\n  t:"), "'t' twice"),
        ("<<<<<<< HEAD\n" + GOOD + "=======\n", "line 2"),
        ("baselines: []\nformat: 1", "must hold names"),
        ("[" * 100_000, "too deeply|nesting depth"),
        ("a: &a [1]\nb: *a", "alias"),
        ("\0", "damaged"),
    ],
    ids=lambda value: value[:20].replace("\0", ""),
)
def test_a_bad_file_is_named_and_kept(shop, file, text, cause):
    file.path.write_text(text)
    with pytest.raises(UserError, match=rf"test_x\.perf\.yaml.*({cause})"):
        hold(file, shop.shelves, update=True)
    assert file.path.read_text() == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(file, encoding):
    file.path.write_text(GOOD, encoding=encoding, newline="\r\n")
    assert file.read() == {"t": {"a": {"SELECT x": Counts(1, 2, 3)}}}


USERS_TEST = """
import pytest
from tests.testing.shop import Shop

@pytest.mark.parametrize("n", range(12))
def test_shelves(perf, tmp_path, n):
    shop = Shop(tmp_path / "db", shelves=n)
    with perf.baseline():
        shop.shelves()
"""


def test_the_flag_under_xdist_loses_nothing(tmp_path):
    (tmp_path / "test_user.py").write_text(USERS_TEST)
    plugins = ["-p", "xdist.plugin", "-p", "neutron_perf.testing.pytest_plugin"]
    subprocess.run(
        [sys.executable, "-m", "pytest", *plugins, "-n2", "-Werror", "--neutron-perf-update"],
        cwd=tmp_path,
        env=os.environ
        | {"PYTHONPATH": str(Path(__file__).parents[2]), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        check=True,
    )
    stored = BaselineFile(tmp_path / "test_user.perf.yaml").read()
    assert {name: list(by_platform.values()) for name, by_platform in stored.items()} == {
        f"test_shelves[{n}]": [{"SELECT shelves": Counts(1, n, n)}] for n in range(12)
    }


def test_the_plugin_is_loaded_and_imports_nothing(pytestconfig):
    assert pytestconfig.pluginmanager.has_plugin("neutron_perf")
    program = (
        "import sys, pytest; known = set(sys.modules); import neutron_perf.testing.pytest_plugin;"
        "print(*sorted(set(sys.modules) - known))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert loaded == ["neutron_perf", "neutron_perf.testing", "neutron_perf.testing.pytest_plugin"]
