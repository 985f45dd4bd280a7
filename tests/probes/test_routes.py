import pytest

from neutron_perf.probes.neutron.routes import ROOTS, Vocabulary, query_keys, route_of

KNOWN = Vocabulary(
    ROOTS | {"qos"}, frozenset({"trunks", "add_subports", "policies", "rules"}), frozenset({"name"})
)


@pytest.mark.parametrize(
    ("path", "template"),
    [
        ("/", "/"),
        ("/v2.0/", "/v2.0"),
        ("/v2.0/trunks.json", "/v2.0/trunks"),
        ("/v2.0/trunks/trunks", "/v2.0/trunks/{id}"),
        ("//v2.0/trunks/x/add_subports/", "/v2.0/trunks/{id}/add_subports"),
        ("/v2.0/qos/policies/x/rules/y", "/v2.0/qos/policies/{id}/rules/{id}"),
        ("/v2.0/secret/trunks", "/v2.0/{unknown}"),
        ("/v2.0" + "/trunks/x" * 1000, "/v2.0" + "/trunks/{id}" * 3 + "/{unknown}"),
    ],
)
def test_a_route_holds_only_neutrons_words(path, template):
    assert route_of("GET", path, KNOWN).operation == f"GET {template}"


def test_query_keys_hold_no_value_and_no_unknown_name():
    assert query_keys("name=a&name=b&secret=c&other", KNOWN) == "name,{unknown}"


def test_query_keys_are_bounded():
    names = [f"key{n:03}" for n in range(500)]
    kept = query_keys("&".join(names), KNOWN._replace(query_keys=frozenset(names)))
    assert kept.split(",") == [*names[:20], "{more}"]
