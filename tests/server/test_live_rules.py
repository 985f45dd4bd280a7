"""Slips in a configuration file, at start and while running, with oslo.log's real formatter."""

import dataclasses
import io
import itertools
import logging
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from oslo_config import cfg
from oslo_log import formatters, log

from neutron_perf.lab.config import LIVE_DEFAULTS
from neutron_perf.server import live_rules, options, values
from neutron_perf.server.export_plan import ExportPlan

START = "[DEFAULT]\nstate_path = /x\n[database]\nconnection = mysql://me:hunter2@db\n"
OURS = "[neutron_perf]\nsample_rate = 0.25\nresource_ids = false\nmax_spans = 2000\n"
END = "[nova]\npassword = hunter2\n"
GOOD = START + OURS + END
NUMBERS = [
    option.name for option in options.OPTIONS if isinstance(option, cfg.IntOpt | cfg.FloatOpt)
]


class Server:
    def __init__(self, folder, text, clock):
        self.file, self.folder, self.clock = folder / "neutron.conf", folder / "conf.d", clock
        self.file.write_text(text)
        self.folder.mkdir(exist_ok=True)
        self.conf = cfg.ConfigOpts()
        self.conf.register_opt(cfg.StrOpt("state_path"))
        self.conf(["--config-file", str(self.file), "--config-dir", str(self.folder)])
        self.live = live_rules.LiveRules(self.conf.config_file, self.conf.config_dirs)
        self.settings = values.at_start(self.conf, self.live.from_files)
        self.live.start_with(self.settings)
        self.first = self.live()

    def after(self, seconds):
        self.clock[0] += seconds
        return self.live()

    def saving(self, text):
        self.file.write_text(text)
        return self.after(1)


@pytest.fixture
def logged():
    conf = cfg.ConfigOpts()
    log.register_options(conf)
    conf([])
    handler = logging.StreamHandler(io.StringIO())
    handler.setFormatter(formatters.ContextFormatter(config=conf))
    root, level = logging.getLogger(), logging.getLogger().level
    root.addHandler(handler)
    root.setLevel(logging.DEBUG)
    yield handler.stream.getvalue
    root.removeHandler(handler)
    root.setLevel(level)
    assert "hunter2" not in handler.stream.getvalue()


@pytest.fixture
def start(tmp_path, monkeypatch, logged):
    clock = [0.0]
    monkeypatch.setattr(live_rules, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    return lambda text=GOOD, folder=tmp_path: Server(folder, text, clock)


def with_line(line):
    return f"{START}{OURS}{line}\n{END}"


@pytest.mark.parametrize("name", NUMBERS)
def test_a_number_that_is_none_is_ignored(start, logged, name):
    running = start()
    for value in ("", "' '", "nan", "inf", "-1", "1e999", "9" * 400, "1 # on", "$hunter2", "1,5"):
        assert running.saving(with_line(f"{name} = {value}")) == running.first
        started = start(with_line(f"{name} = {value}"))
        assert started.settings[name] == options.BY_NAME[name].default
    assert logged().count(f"Ignoring [neutron_perf] {name}") >= 20


@pytest.mark.parametrize("option", options.OPTIONS, ids=lambda option: option.name)
def test_an_indented_secret_is_never_logged_or_used(start, logged, option):
    value = {cfg.DictOpt: "A:b", cfg.BoolOpt: "false"}.get(type(option), "1")
    running = start()
    for text in (f"{value}\n  password = hunter2", f"{value},\n  url: x://me:hunter2@y"):
        running.saving(with_line(f"{option.name} = {text}"))
        running.conf.mutate_config_files()
    started = start(with_line(f"{option.name} = {value}\n  password = hunter2"))
    assert option.name in started.settings.faults
    assert not ExportPlan(started.settings).problems
    started.conf.log_opt_values(logging.getLogger("agent"), logging.DEBUG)


@pytest.mark.parametrize(
    "slip",
    [
        GOOD.replace("resource_ids = false", "resource_ids ="),
        GOOD.replace("resource_ids = false", "resource_ids = flase"),
        GOOD.replace("resource_ids", "resource_id"),
        GOOD.replace("resource_ids", "  resource_ids"),
        GOOD.replace("[neutron_perf]", "[neutron-perf]"),
        GOOD.replace("[neutron_perf]", "  [neutron_perf]"),
    ],
)
def test_a_slip_never_turns_ids_back_on(start, logged, slip):
    running = start()
    running.saving(slip)
    assert running.after(3600) == running.first
    assert start(slip).first.resource_ids is False
    assert "Ignoring [neutron_perf] resource_ids" in logged()


def records_no_more(rules, than):
    """Judged by what the rules would do with requests."""

    def recorded(rules):
        kept = {
            (operation, project, ms, statements)
            for operation, project in itertools.product(("a", "b", "GET /healthcheck"), "pqr")
            for ms, statements in itertools.product((0, 9, 99, 999), repeat=2)
            if rules.allows(operation, project) and rules.reaches_threshold(ms * 10**6, statements)
        }
        amounts = [rules.resource_ids, rules.sample_rate, rules.auto_traces_per_minute]
        amounts += [
            rules.sample_in_full,
            rules.max_spans,
            rules.max_traces_per_second or float("inf"),
        ]
        waits = (
            rules.partial_after_seconds,
            rules.explain_slower_than_ms,
            rules.keep_slower_than_ms,
        )
        return kept, amounts + [wait and 1 / wait for wait in waits]

    (kept, amounts), (others, limits) = recorded(rules), recorded(than)
    return kept <= others and all(a <= b for a, b in zip(amounts, limits, strict=True))


# A value that is cut short often records more: 1e-3 becomes 1, and 500 becomes 5.
VALUES = {
    "resource_ids": ["true", "false"],
    "sample_rate": ["0", "1e-3", "1"],
    "auto_traces_per_minute": ["0", "10"],
    "max_spans": ["2000", "9000"],
    "max_traces_per_second": ["0", "0.5", "20"],
    "min_duration_ms": ["0", "50", "500"],
    "min_statements": ["0", "50", "500"],
    "partial_after_seconds": ["0", "10", "120"],
    "explain_slower_than_ms": ["0", "50", "500"],
    "keep_slower_than_ms": ["0", "200", "5000"],
    "sample_in_full": ["true", "false"],
    "include": ["", "a", "a,b", "*x"],
    "exclude": ["", "a,b", "b,\n  a,\n  * /healthcheck*"],
    "projects": ["", "p", "p,q"],
}
LINES = [f"{name} = {value}\n" for name, texts in VALUES.items() for value in texts]
TIGHT = (
    "[neutron_perf]\nresource_ids = true\nresource_ids = false\nsample_rate = 1e-3\n"
    "min_duration_ms = 500\nprojects =\n  p\nexclude =\n  a,\n  b\n"
)


@pytest.mark.parametrize("whole", [GOOD, START + OURS, OURS + START, TIGHT])
def test_a_file_cut_at_any_byte_records_no_more_and_is_whole_again(start, whole):
    running = start(whole)
    for length in range(len(whole) + 1):
        assert records_no_more(running.saving(whole[:length]), running.first)
        assert records_no_more(running.after(3600), running.first)
        assert running.saving(whole) == running.first


def test_ids_stay_off_when_the_file_is_emptied_just_after_an_edit(start):
    running = start(START + "[neutron_perf]\nsample_rate = 0.25\n")
    assert running.saving(START + "[neutron_perf]\nresource_ids = false\n").resource_ids is False
    assert running.saving("").resource_ids is running.after(3600).resource_ids is False


@settings(
    max_examples=60,
    phases=[Phase.generate],  # shrinking takes minutes
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.data())
def test_only_a_value_that_is_written_out_records_more(start, tmp_path, data):
    assert VALUES.keys() == set(live_rules.NAMES)
    names = data.draw(st.lists(st.sampled_from(list(VALUES)), min_size=1, max_size=3))
    lines = st.lists(st.sampled_from([line for line in LINES if line.startswith(tuple(names))]))
    running = start("", Path(tempfile.mkdtemp(dir=tmp_path)))
    files = [running.file, running.folder / "a.conf", running.folder / "b.conf"]
    for _ in range(8):
        file, chosen = data.draw(st.sampled_from(files)), data.draw(lines)[:5]
        whole = "".join(["[neutron_perf]\n", *chosen])
        limit = running.live()
        # A new version appears byte by byte. Its values count line by line, and no sooner.
        ends = set(itertools.accumulate(map(len, chosen), initial=len("[neutron_perf]\n")))
        cut = data.draw(st.integers(0, len(whole)))
        for length in sorted(ends | {cut}):
            file.write_text(whole[:length])
            rules = running.after(1)
            if length in ends and length > min(ends):
                name = whole[max(end for end in ends if end < length) :].split()[0]
                limit = dataclasses.replace(limit, **{name: getattr(rules, name)})
            for each in VALUES:
                one = dataclasses.replace(limit, **{each: getattr(rules, each)})
                assert records_no_more(one, limit)
            limit = rules
        # Then any file loses its end, or goes.
        victim = data.draw(st.sampled_from([file for file in files if file.exists()]))
        if data.draw(st.booleans()):
            victim.write_text(victim.read_text()[: data.draw(st.integers(0, 100))])
        else:
            victim.unlink()
        assert records_no_more(running.after(1), limit)
        assert records_no_more(running.after(3600), limit)
    # Whatever came before, values that are written out all hold.
    last = "".join(f"{name} = {data.draw(st.sampled_from(VALUES[name]))}\n" for name in VALUES)
    (running.folder / "c.conf").write_text(f"[neutron_perf]\n{last}")
    assert running.after(1) == start(f"[neutron_perf]\n{last}").first


@pytest.mark.parametrize("content", [None, b"[a]\nhunter2\n", b"\n  hunter2 = 1\n", b"\xffhunter2"])
def test_a_missing_or_unreadable_file_is_never_believed(start, logged, content):
    running = start()
    running.file.unlink()
    if content:
        running.file.write_bytes(content)
    assert running.after(1) == running.after(3600) == running.first
    assert logged().count("Keeping the last good") == 1
    assert running.saving(GOOD.replace("0.25", "1")).sample_rate == 1


@pytest.mark.parametrize(
    "line",
    [
        "sample_rate = 1",
        "auto_traces_per_minute = 5",
        "explain_slower_than_ms = 50",
        "max_spans = 9000",
        "partial_after_seconds = 1",
        "exclude =",
    ],
)
def test_a_removal_that_records_less_holds_at_once(start, line):
    unset = start(START).first
    running = start(f"{START}[neutron_perf]\n{line}\n")
    assert running.first != unset == running.saving(START)


def test_a_removal_that_would_record_more_is_logged_and_the_default_can_be_written(start, logged):
    running = start(START + OURS + "include = a\n")
    kept = running.saving(START)
    assert (kept.resource_ids, kept.include, kept.max_spans) == (False, ["a"], 2000)
    assert "Keeping [neutron_perf] include: the line that set it is gone" in logged()
    written = running.saving(START + "[neutron_perf]\nresource_ids = true\ninclude =\n")
    assert (written.resource_ids, written.include) == (True, [])


def test_the_lab_writes_out_each_default_that_a_removal_would_not_bring_back(start):
    assert {name: options.BY_NAME[name].default for name in LIVE_DEFAULTS} == LIVE_DEFAULTS
    unset = start(START).first
    for line in LINES:
        if line.split()[0] not in LIVE_DEFAULTS:
            assert start(f"{START}[neutron_perf]\n{line}").saving(START) == unset


def test_a_last_line_without_an_end_can_only_record_less(start, logged):
    running = start(START + OURS)
    assert running.saving(START + OURS + "sample_rate = 1").sample_rate == 0.25
    assert "sample_rate: the file ends in its value" in logged()
    assert running.saving(START + OURS + "sample_rate = 0.1").sample_rate == 0.1
    assert running.saving(START + OURS + "sample_rate = 1\n").sample_rate == 1


def test_a_file_in_a_config_dir_comes_and_goes(start):
    running = start(GOOD.replace("= false", "= true"))
    extra = running.folder / "more.conf"
    extra.write_text("[neutron_perf]\nsample_rate = 1\nresource_ids = false\n")
    assert running.after(1) == dataclasses.replace(running.first, sample_rate=1, resource_ids=False)
    extra.unlink()
    assert running.after(1) == dataclasses.replace(running.first, resource_ids=False)
    assert running.saving("").resource_ids is False
    again = running.saving(GOOD.replace("= false", "= true"))
    assert (again.sample_rate, again.resource_ids) == (0.25, False)
    assert running.saving(GOOD.replace("= false", "= yes")).resource_ids is True


def test_a_fault_of_our_own_does_not_end_the_watching(start, logged, monkeypatch):
    running = start()
    with monkeypatch.context() as broken:
        broken.setattr(live_rules, "Config", lambda files: exec("raise OSError('hunter2')"))
        assert running.saving(GOOD.replace("0.25", "1")) == running.after(1) == running.first
    assert running.after(1).sample_rate == 1
    assert logged().count("OSError") == 1


def test_a_change_that_needs_a_restart_says_so(start, logged):
    start().saving(with_line("exporters = otlp+http://me:hunter2@x"))
    assert "needs a restart to change exporters" in logged()
