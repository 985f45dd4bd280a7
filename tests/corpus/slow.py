"""Prints the score of kept traces, beside that of traces that were asked for.

python -m tests.corpus.slow FOLDER
"""

import shutil
import sys
from collections import Counter, defaultdict
from pathlib import Path

from tests.corpus.bugs import BUGS
from tests.corpus.growing import NOT_SLOW
from tests.corpus.recording import (
    ASKED,
    CONTROL,
    KEPT,
    KEPT_NEXT,
    record_slow,
    slow_folder,
    stock_server,
)
from tests.corpus.scoring import GRADES, score_slow

folder = Path(sys.argv[1])
bugs = [bug for bug in BUGS if bug.scene not in NOT_SLOW]
if missing := [bug for bug in bugs if not slow_folder(bug, folder, CONTROL).exists()]:
    with stock_server() as lab:
        for bug in missing:
            shutil.rmtree(slow_folder(bug, folder, ""), ignore_errors=True)
            record_slow(bug, lab, folder)
counts = defaultdict(Counter)
for bug in BUGS:
    print(bug.name + (f": not slow, {NOT_SLOW[bug.scene]}" if bug not in bugs else ""))
    for call in (KEPT, KEPT_NEXT, ASKED) if bug in bugs else ():
        if not slow_folder(bug, folder, call).exists():
            print(f"    {call:10} dropped by the budget")
            continue
        its = score_slow(bug, folder, call)
        print(f"    {call:10} {its.grade:10} {its.first_finding}")
        counts[call][its.grade] += 1
for call, grades in counts.items():
    print(f"{call}:", ", ".join(f"{grade}: {grades[grade]}" for grade in GRADES))
