from neutron_perf.explaining.explanation import explain
from neutron_perf.explaining.report.profile import profile_section
from tests.explaining.synthetic import request


def test_a_trace_that_has_only_totals_shows_its_rows_and_objects():
    explanation = explain([request(statements=3, rows=40, objects=25)])
    summary, *_ = profile_section(explanation, None, 80, details=False).blocks
    assert "3 statements   40 rows   25 objects" in str(summary)
