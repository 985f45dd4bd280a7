"""Writes verdicts as JUnit XML, with their blocks as the terminal would show them."""

import io
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from rich.console import Console

from neutron_perf.basics.errors import printable
from neutron_perf.render.sections import Block
from neutron_perf.render.terminal import print_blocks


class Case(NamedTuple):
    name: str
    failure: str | None
    blocks: Sequence[Block] = ()


def junit_of(title: str, cases: Sequence[Case], summary: Sequence[Block]) -> bytes:
    root = Element("testsuites")
    failures = sum(case.failure is not None for case in cases)
    totals = {"tests": str(len(cases)), "failures": str(failures), "errors": "0", "skipped": "0"}
    suite = SubElement(root, "testsuite", {"name": title, **totals})
    for name, failure, blocks in cases:
        # XML has no way to write a control character.
        case = SubElement(suite, "testcase", classname=title, name=printable(name))
        if failure is None:
            SubElement(case, "system-out").text = _text(blocks)
        else:
            SubElement(case, "failure", message=printable(failure)).text = _text(blocks)
    SubElement(suite, "system-out").text = _text(summary)
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document + b"\n"


def _text(blocks: Sequence[Block]) -> str:
    text = io.StringIO()
    print_blocks(
        Console(file=text, width=200, color_system=None, markup=False, emoji=False), blocks
    )
    return text.getvalue()
