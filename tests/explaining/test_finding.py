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


def test_an_entry_names_the_line_that_ran_its_loop_or_the_declaration():
    found = finding(declaration=DECLARED, loop=Frame("shop/db.py", 2, "sync"), also=(OTHER,))
    ran = Acceptance("row-explosion", "shop/db.py", "get_things", "*")
    assert ran.covers(found) and ran._replace(function="sync").covers(found)
    assert Acceptance("row-explosion", "shop/models.py", "Tag", "*").covers(found)
    assert not Acceptance("row-explosion", "shop/api.py", "index", "*").covers(found)
    assert not ran._replace(kind="wait").covers(found)
    assert not ran._replace(operation="rpc sync").covers(found)
