"""Prints the corpus's score. It records only the traces that the folder does not have yet.

python -m tests.corpus FOLDER
"""

import sys
from collections import Counter
from pathlib import Path

from tests.corpus.bugs import BUGS, FIRST_SET, SECOND_SET
from tests.corpus.recording import planted_folder, record, stock_server
from tests.corpus.scoring import GRADES, score

folder = Path(sys.argv[1])
if missing := [bug for bug in BUGS if not planted_folder(bug, folder).exists()]:
    with stock_server() as lab:
        for bug in missing:
            print(f"recording: {bug.name}", file=sys.stderr)
            record(bug, lab, folder)
for bugs in (FIRST_SET, SECOND_SET):
    counts = Counter()
    for bug in bugs:
        its = score(bug, folder)
        dearer = ", ".join(f"{measure} x{ratio:.3g}" for measure, ratio in its.dearer.items())
        print(f"{bug.name:44} {its.grade:10} {dearer or 'no dearer'}")
        print(f"    {its.first_finding}")
        counts[its.grade] += bool(its.dearer)
    print(", ".join(f"{grade}: {counts[grade]}" for grade in GRADES), end="\n\n")
