"""Runs top on two minutes of simulated counters."""

import json

from neutron_perf.cli.main import main
from tests.counters.simulated_counters import DAY, MIDNIGHT

START = MIDNIGHT + DAY


def top_of(host, capsys, before, now, *arguments):
    """Compares a minute with the one before. Gives the text on one line, and the JSON."""
    host.count(START - 60, *before)
    host.count(START, *now)
    words = ["top", host.folder, "--since", START, "--until", START + 60, *arguments]
    printed = []
    for form in ([], ["--json"]):
        assert main([*map(str, words), *form]) == 0
        printed.append(capsys.readouterr().out)
    return " ".join(printed[0].split()), json.loads(printed[1])
