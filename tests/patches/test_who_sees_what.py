"""Whoever owns and shares what, stock and patched Neutron give everyone the same lists."""

import contextlib
import dataclasses
import json
import random
from urllib.parse import urlencode

import pytest

from neutron_perf.lab import config
from neutron_perf.lab.services import database
from neutron_perf.trial.canonical import TIME
from tests.lab.client import Api
from tests.patches.ownership import LISTS, PROJECTS, Cloud
from tests.patches.twins import compare

HOOKED_LISTS = ("networks", "subnets", "ports", "security-groups")
HOOK_SEED = 8  # each hook has something to change in this cloud
NEW_PROJECT = "4" * 32
PAGES_FOLLOWED = 2
OTHER_POLICY = {
    # The query alone then decides.
    **{f"get_{kind}": "@" for kind in ("network", "subnet", "port", "security_group", "policy")},
    # These two lists are narrowed by what their rule says.
    "get_segment": "rule:admin_or_network_owner",
    "get_security_group_rule": "rule:admin_or_owner or rule:sg_owner",
}


@contextlib.contextmanager
def holding(labs, *clouds):
    """Both labs get the first one's rows, and the clouds'. Their agents are paused."""
    before = [database.snapshot(lab.database_url) for lab in labs]
    try:
        for lab in labs:
            lab.agent.pause()
            database.restore(lab.database_url, before[0])
            for cloud in clouds:
                cloud.write(lab.database_url)
        yield
    finally:
        for lab, tables in zip(labs, before, strict=True):
            (lab.folder / "scope-hooks").unlink(missing_ok=True)
            lab.agent.wait_until_idle()
            database.restore(lab.database_url, tables)
            lab.agent.resume()


@contextlib.contextmanager
def under_policy(labs, policy):
    def write(rules):
        for lab in labs:
            settings = dataclasses.replace(lab.settings, policy=rules)
            config.write_policy(lab.folder / "policy.yaml", settings)

    write(policy)
    try:
        yield
    finally:
        write({})


def same_list(labs, token, path):
    """The items, and the path of the next page."""
    answers = []
    for lab in labs:
        response = Api(lab, token).request("GET", path)
        assert response.status_code < 500, f"{token}: {path}: {response.text}"
        text = TIME.sub("TIME", response.text.replace(f"{lab.url}/v2.0/", ""))
        answers.append({"status": response.status_code, **json.loads(text)})
        for group in answers[-1].get("security_groups", ()):
            # No ORDER BY covers a group's rules, so their order follows the database's plan.
            group.get("security_group_rules", []).sort(key=lambda rule: rule["id"])
    compare(*answers, f"{token}: {path}")
    lists = {key.endswith("_links"): v for key, v in answers[0].items() if isinstance(v, list)}
    following = [link["href"] for link in lists.get(True, ()) if link["rel"] == "next"]
    return lists.get(False, []), following


def check_random_lists(labs, seed, count):
    assert labs[1].patches and not labs[0].patches
    cloud = Cloud(random.Random(seed))
    questions = [cloud.some_list() for _ in range(count)]
    member = f"member:{PROJECTS[0]}"
    plain = [(member, "security-group-rules", {"direction": "egress"})]
    plain += [(member, path, {}) for path in LISTS]
    with_others_items = set()
    with holding(labs, cloud):
        for token, path, query in plain + questions:
            pages = [f"{path}?{urlencode(query)}"]
            for _ in range(PAGES_FOLLOWED):
                if pages:
                    items, pages = same_list(labs, token, *pages)
                    role, _, project = token.partition(":")
                    if role != "admin" and any(
                        item.get("project_id", project) != project for item in items
                    ):
                        with_others_items.add(path)
        # A project's first list also makes its default group.
        egress = "security-group-rules?direction=egress&fields=direction"
        assert len(same_list(labs, f"member:{NEW_PROJECT}", egress)[0]) >= 2
    return with_others_items


def check_hook(labs, seed, hook):
    """Returns the lists that the hook changed."""

    def listed(path, **page):
        query = urlencode({"fields": "id", **page})
        return same_list(labs, f"member:{PROJECTS[0]}", f"{path}?{query}")[0]

    with holding(labs, Cloud(random.Random(seed))):
        without = {path: listed(path) for path in HOOKED_LISTS}
        for lab in labs:
            (lab.folder / "scope-hooks").write_text(hook)
        # Policy removes what a hook adds, but only after it has taken its place on the page.
        return {path for path, items in without.items() if listed(path, limit=len(items)) != items}


def test_random_lists(stock_lab, patched_lab):
    shared = set()
    for seed in (1, 2):
        shared |= check_random_lists((stock_lab, patched_lab), seed, count=30)
    assert shared == LISTS.keys() - {"segments"}  # which have no owner


@pytest.mark.parametrize("hook", ["named-a", "all-shared", "not-named-b"])
def test_another_plugins_hook_is_honoured(stock_lab, patched_lab, hook):
    assert check_hook((stock_lab, patched_lab), HOOK_SEED, hook) >= {"networks", "subnets"}


@pytest.mark.slow
@pytest.mark.parametrize("policy", [{}, OTHER_POLICY], ids=["default-policy", "other-policy"])
def test_more_random_lists_on_mariadb(labs_on_mariadb, policy):
    with under_policy(labs_on_mariadb, policy):
        for seed in (10, 11):
            assert check_random_lists(labs_on_mariadb, seed + 10 * len(policy), count=60)
        with holding(labs_on_mariadb, Cloud(random.Random(HOOK_SEED))):
            segments, _ = same_list(labs_on_mariadb, f"member:{PROJECTS[0]}", "segments")
    assert bool(segments) == bool(policy)  # so the policy was in force


@pytest.mark.parametrize(
    ("fault", "path"), [("forgets-everyone", "networks"), ("forgets-own-networks", "ports")]
)
def test_a_planted_fault_is_found(labs_on_mariadb, fault, path):
    (labs_on_mariadb[1].folder / "scope-hooks").write_text(fault)
    with pytest.raises(AssertionError, match=rf"^after \w+:\w+: {path}\?"):
        check_random_lists(labs_on_mariadb, 10, count=60)
