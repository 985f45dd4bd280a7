"""Prints the OVN corpus's score. It records only the traces that the folder does not have yet.

python -m tests.corpus.ovn FOLDER [COMMIT...]
"""

import sys
from collections import Counter
from pathlib import Path

from neutron_perf.basics.groups import group_by
from tests.corpus.ovn.bugs import BUGS, HELD_OUT, KINDS, OPEN, START_UP
from tests.corpus.ovn.recording import PLANTED, folder_of, lab_for, record, stock_server
from tests.corpus.ovn.scoring import score
from tests.corpus.scoring import GRADES

folder, commits = Path(sys.argv[1]), sys.argv[2:]
if unknown := set(commits) - {bug.commit for bug in BUGS}:
    sys.exit(f"no bug has the commit {unknown.pop()}")
wanted = [bug for bug in BUGS if bug.commit in commits or not commits]
missing = [bug for bug in wanted if not folder_of(bug, folder, PLANTED).exists()]
missing.sort(key=lambda bug: bug is not START_UP)  # It needs a server that has done nothing else.
for name, bugs in group_by(missing, lab_for).items():
    with stock_server(name) as lab:
        for bug in bugs:
            print(f"recording: {bug.name}", file=sys.stderr)
            record(bug, lab, folder)
for title, bugs in {"Open": OPEN, "Held out": HELD_OUT, "Hard kinds": KINDS}.items():
    counts = Counter()
    for bug in (each for each in bugs if each in wanted):
        its = score(bug, folder)
        dearer = ", ".join(f"{name} {old} to {new}" for name, (old, new) in its.dearer.items())
        print(f"{bug.commit} {bug.name:44} {its.grade:10} {dearer or 'no dearer'}")
        print(*(f"    {each}" for each in its.findings[:5] or ["no finding"]), sep="\n")
        if its.in_control:
            print(f"    stock Neutron has there: {', '.join(sorted(its.in_control))}")
        counts[its.grade] += 1
    if counts:
        print(f"{title}:", ", ".join(f"{grade} {counts[grade]}" for grade in GRADES), end="\n\n")
