from dataclasses import replace

from neutron_perf.explaining.accepted import Acceptance
from neutron_perf.explaining.finding import Declaration, Finding
from neutron_perf.traces.frames import Frame

RAN, OTHER = Frame("shop/db.py", 5, "get_things"), Frame("shop/api.py", 9, "index")
DECLARED = Declaration(
    Frame("shop/models.py", 7, "Tag"), "relationship", "Thing.tags", "lazy='joined'"
)


def finding(kind="row-explosion", operation="GET /things", where=RAN, **fields):
    words = dict.fromkeys(("title", "subject", "summary", "suggestion"), "")
    return Finding(
        kind=kind, operation=operation, where=where, stack=(), time_us=1, share=1, **words, **fields
    )


def test_the_declaration_comes_first_in_also_and_where_stays():
    found = replace(finding(declaration=DECLARED, also=(OTHER,)))
    document = found.to_json()
    assert document["also"] == [DECLARED.place._asdict(), OTHER._asdict()]
    assert document["where"] == RAN._asdict()
    assert document["declaration"]["setting"] == "lazy='joined'"
    assert found.other_lines == (OTHER,)


def test_an_entry_still_matches_a_finding_that_moved_or_was_merged():
    found = finding(declaration=DECLARED)
    moved = Acceptance("over-fetch", "shop/api.py", "index", "*")
    merged = Acceptance("wait", "shop/api.py", "index", "rpc sync")
    assert not moved.covers(found) and not merged.covers(found)
    found.was_at(OTHER, "over-fetch")
    found.stands_for(finding("wait", "rpc sync", OTHER))
    assert moved.covers(found) and merged.covers(found)
    assert Acceptance("row-explosion", "shop/db.py", "get_things", "*").covers(found)
    assert Acceptance("row-explosion", "shop/models.py", "Tag", "*").covers(found)
    assert not merged._replace(operation="GET /things").covers(found)
