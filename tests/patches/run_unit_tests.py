"""Runs OpenStack unit tests from the working folder, and writes how each ended.

Neutron's test classes inherit thousands of tests from one another. Each runs only once here, in
the class that defines it if that can run, and else in the first that inherits it.
"""

import argparse
import functools
import gc
import importlib
import inspect
import json
import os
import re
import sys
import traceback
import unittest
import zlib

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


def is_wanted(test, every, words):
    if zlib.crc32(test.id().encode()) % every == 0:
        return True
    source = inspect.getsource(getattr(test, test._testMethodName))
    return not words.isdisjoint(re.findall(r"\w+", source))


def build_policy_caches_on_first_use():
    """Each test builds about 400 and uses a few, which takes a third of its time."""
    from neutron.common import cache_utils

    build = cache_utils._get_memory_cache_region

    class Region:
        def __init__(self, **options):
            self._built = functools.cache(functools.partial(build, **options))

        def __getattr__(self, name):
            return getattr(self._built(), name)

    cache_utils._get_memory_cache_region = Region


def run(test):
    result = unittest.TestResult()
    test.run(result)
    for _, problem in result.errors + result.failures:
        return problem[-1500:]
    return "skipped" if result.skipped else "passed"


def outcomes(targets, every, words):
    tests = {}
    gc.disable()
    if any(target.startswith("neutron.") for target in targets):
        importlib.import_module("neutron.tests.base")
        build_policy_caches_on_first_use()
    for module, _, names in (target.partition(":") for target in targets):
        try:
            tests = tests_of(module, names.split(",") if names else ()) | tests
        except Exception:
            yield f"{module}:", traceback.format_exc()[-1500:]
    wanted = [test for test in tests.values() if is_wanted(test, every, words)]
    gc.freeze()
    gc.enable()
    for test in sorted(wanted, key=lambda test: test.id()):
        module = type(test).__module__
        yield f"{module}:{test.id().removeprefix(module)}", run(test)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=argparse.FileType("w"), help="gets a JSON line per test")
    parser.add_argument("targets", nargs="*", metavar="MODULE[:NAME,...]")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="run one test in N")
    parser.add_argument("--naming", default="", metavar="WORD,...", help="and all that name these")
    args = parser.parse_args()
    sys.path[0] = os.getcwd()
    del sys.argv[1:]
    for outcome in outcomes(args.targets, args.every, set(args.naming.split(","))):
        print(json.dumps(outcome), file=args.report, flush=True)
    os._exit(0)  # some tests leave threads behind


if __name__ == "__main__":
    main()
