"""Runs OpenStack unit tests from the working folder, and writes how each ended.

Usage: run_unit_tests.py REPORT MODULE[:NAME,...]...
Neutron's test classes inherit thousands of tests from one another. Each runs only once here, in
the class that defines it if that can run, and else in the first that inherits it.
"""

import importlib
import json
import os
import sys
import traceback
import unittest
from pathlib import Path

import testtools


def tests_of(module, names):
    chosen = {}
    loaded = unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module(module))
    for test in testtools.iterate_tests(loaded):
        name = test._testMethodName
        owner = next(each for each in type(test).__mro__ if name in vars(each))
        # ddt makes NAME_1, NAME_2 and so on.
        if not names or any(name == each or name.startswith(f"{each}_") for each in names):
            key = (owner, name, test.id().partition("(")[2])  # with its scenario
            if key not in chosen or type(test) is owner:
                chosen[key] = test
    return chosen


def run(test):
    result = unittest.TestResult()
    test.run(result)
    for _, problem in result.errors + result.failures:
        return problem[-1500:]
    return "skipped" if result.skipped else "passed"


def main(report, *targets):
    sys.path[0] = os.getcwd()
    del sys.argv[1:]
    outcomes, tests = {}, {}
    for module, _, names in (target.partition(":") for target in targets):
        try:
            tests = tests_of(module, names.split(",") if names else ()) | tests
        except Exception:
            outcomes[f"{module}:"] = traceback.format_exc()[-1500:]
    for test in sorted(tests.values(), key=lambda test: test.id()):
        outcomes[f"{type(test).__module__}:{test.id().removeprefix(type(test).__module__)}"] = run(
            test
        )
    Path(report).write_text(json.dumps(outcomes))
    os._exit(0)  # some tests leave threads behind


if __name__ == "__main__":
    main(*sys.argv[1:])
