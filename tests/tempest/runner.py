"""Runs tempest's tests, and writes each one's outcome as JSON. It needs tempest's own Python.

python -I runner.py RESULT_FILE MODULE_OR_PACKAGE...
"""

import importlib
import json
import pkgutil
import sys
import unittest
from pathlib import Path


class Outcomes(unittest.TestResult):
    def __init__(self):
        super().__init__()
        self.passed = []

    def addSuccess(self, test):
        self.passed.append(test.id())


def modules(name):
    path = getattr(importlib.import_module(name), "__path__", None)
    if path is None:
        return [name]
    return [each.name for each in pkgutil.walk_packages(path, f"{name}.") if ".test_" in each.name]


def main(result_file, *names):
    outcomes = Outcomes()
    found = [module for name in names for module in modules(name)]
    unittest.defaultTestLoader.loadTestsFromNames(found).run(outcomes)
    results = {name: ["passed", ""] for name in outcomes.passed}
    results |= {test.id(): ["skipped", reason] for test, reason in outcomes.skipped}
    results |= {test.id(): ["failed", text] for test, text in outcomes.failures + outcomes.errors}
    results |= {test.id(): ["failed as expected", ""] for test, _ in outcomes.expectedFailures}
    results |= {test.id(): ["passed unexpectedly", ""] for test in outcomes.unexpectedSuccesses}
    Path(result_file).write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
