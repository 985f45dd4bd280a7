"""Asks about a port as a user does."""

import contextlib
import io
import json

from neutron_perf.cli.main import main
from tests.lab.traces import eventually


def explain(*words):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = main(["explain", *map(str, words)])
    return None if status else output.getvalue()


def ask(folder, port_id, *words):
    text = explain(folder, port_id, "--json", *words)
    return text and json.loads(text)["ports"][0]


def answer_after(lab, port_id, *steps):
    """Once the folder has these, each a step's name, or that and its detail after a colon."""

    def find():
        answer = ask(lab.counters_folder, port_id) or {"steps": []}
        names = {step["did"] for step in answer["steps"]}
        names |= {f"{step['did']}:{step.get('detail')}" for step in answer["steps"]}
        return names >= set(steps) and answer

    return eventually(find, seconds=120)


def missing(answer):
    return answer["missing"] and answer["missing"]["did"]
