import pytest

from neutron_perf.recording import sampling, traceparent

TRACE, PARENT = "a" * 32, "b" * 16


def test_the_cap_refills_with_time_and_saves_up_one_second(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(sampling.time, "monotonic", lambda: now[0])
    cap, taken = sampling.RateCap(), []
    for now[0] in (0.0, 0.5, 100.0):
        taken.append(sum(cap.take(4) for _ in range(10)))
    assert taken == [4, 2, 4]


def test_either_threshold_is_enough():
    rules = sampling.Rules(min_duration_ms=10, min_statements=5)
    verdicts = [rules.reaches_threshold(ms * 10**6, n) for ms, n in [(9, 4), (10, 4), (9, 5)]]
    assert verdicts == [False, True, True]


@pytest.mark.parametrize(
    ("header", "ids"),
    [
        (f" 00-{TRACE}-{PARENT}-00", (TRACE, PARENT)),
        (f"01-{TRACE}-{PARENT}-01-later", (TRACE, PARENT)),
        (f"00-{TRACE}-{PARENT}-01-later", None),
        (f"ff-{TRACE}-{PARENT}-01", None),
        (f"00-{'0' * 32}-{PARENT}-01", None),
        (f"00-{TRACE}-{'0' * 16}-01", None),
        (f"00-{TRACE.upper()}-{PARENT}-01", None),
        (f"00-../{TRACE[3:]}-{PARENT}-01", None),
    ],
)
def test_traceparent(header, ids):
    assert traceparent.parse(header) == ids
