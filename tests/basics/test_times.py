import time
from datetime import datetime

import pytest

from neutron_perf.basics import times
from neutron_perf.basics.errors import UserError

NOW = datetime.fromisoformat("2026-03-31T10:30:00+02:00").timestamp()  # a Tuesday


@pytest.fixture(autouse=True)
def central_europe(monkeypatch):
    """Summer time began there two days before NOW."""
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("now", "2026-03-31T10:30:00+02:00"),
        ("90s", "2026-03-31T10:28:30+02:00"),
        ("1h30m", "2026-03-31T09:00:00+02:00"),
        (" 2 Hours ago ", "2026-03-31T08:30:00+02:00"),
        ("-1.5h", "2026-03-31T09:00:00+02:00"),
        ("today", "2026-03-31T00:00:00+02:00"),
        ("yesterday 14:00", "2026-03-30T14:00:00+02:00"),
        ("Tuesday", "2026-03-31T00:00:00+02:00"),
        ("tue 14:00", "2026-03-24T14:00:00+01:00"),
        ("friday", "2026-03-27T00:00:00+01:00"),
        ("9:15", "2026-03-31T09:15:00+02:00"),
        ("23:00", "2026-03-30T23:00:00+02:00"),
        ("2026-03-01", "2026-03-01T00:00:00+01:00"),
        ("2026-03-01 14:00:05.123", "2026-03-01T14:00:05+01:00"),
        ("2026-03-01T14:00:00Z", "2026-03-01T15:00:00+01:00"),
        ("2026-03-01 14:00 UTC", "2026-03-01T15:00:00+01:00"),
        ("Mon 2026-03-30 14:00:05 CEST", "2026-03-30T14:00:05+02:00"),
        ("2025-10-26 02:30 CET", "2025-10-26T02:30:00+01:00"),
        ("last friday", "2026-03-27T00:00:00+01:00"),
        ("last tuesday", "2026-03-24T00:00:00+01:00"),
        ("2hrs", "2026-03-31T08:30:00+02:00"),
        ("1772373600", "2026-03-01T15:00:00+01:00"),
    ],
)
def test_times_as_people_type_them(text, expected):
    assert times.format_time(times.parse_time(text, NOW)) == expected
    assert times.parse_time(expected, NOW) == datetime.fromisoformat(expected).timestamp()


@pytest.mark.parametrize(
    "text",
    [
        *("", "7", "t", "soon", "25:00", "3 months", "nan", "9999w", "2026-13-01", "01/02/2026"),
        *("last week", "2026-03-01 14:00 IST"),
    ],
)
def test_what_is_no_time_is_refused_with_examples(text):
    with pytest.raises(UserError, match="such as 15m"):
        times.parse_time(text, NOW)


def test_durations_read_back():
    assert times.format_duration(times.parse_duration("1w 90min")) == "7d1h30m"
    for text in ("0s", "7", "tuesday", "-1d"):
        with pytest.raises(UserError, match="not a length of time"):
            times.parse_duration(text)


def test_a_window_runs_forwards():
    assert times.parse_window("2h", None, NOW) == (NOW - 7200, None)
    with pytest.raises(UserError, match="earlier than --until"):
        times.parse_window("1h", "2h", NOW)
    with pytest.raises(UserError, match="earlier than now"):
        times.parse_window("2027-01-01", None, NOW)
