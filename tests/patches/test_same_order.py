"""Where an index gives stock's rows an order, reading many at once must keep it."""

from tests.patches.test_letter_case import MEMBER, Pair, new_network
from tests.patches.test_who_sees_what import holding


def test_a_list_of_qos_policies_has_each_ones_rules_in_stocks_order(labs_on_mariadb):
    pair = Pair(labs_on_mariadb, "admin")
    with holding(labs_on_mariadb):
        new_network(pair, 1, description="reseed")
        for _ in range(6):
            policy = pair.create("qos/policies", "policy", project_id=MEMBER)
            for direction in ("ingress", "egress"):
                path, fields = f"qos/policies/{policy}/bandwidth_limit_rules", {"max_kbps": 100}
                pair.create(path, "bandwidth_limit_rule", direction=direction, **fields)
        policies = pair.send("admin", "GET", "qos/policies")["policies"]
    directions = [[rule["direction"] for rule in policy["rules"]] for policy in policies]
    assert directions == [["egress", "ingress"]] * 6
