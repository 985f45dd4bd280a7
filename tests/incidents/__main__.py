"""Records incidents, and asks about the recordings. Only recording needs a cloud."""

import argparse
import sys
from pathlib import Path

from tests.incidents.further import FURTHER
from tests.incidents.incident import Truth, median_seconds
from tests.incidents.recording import record
from tests.incidents.scoring import causes_in, check_staging, check_verdict, top, top_against
from tests.incidents.table import TABLE


def outcome(check, *arguments):
    try:
        check(*arguments)
    except AssertionError as error:
        return f"WRONG: {error}"
    return "right"


def score(incidents, folder, show):
    times = f"{'median ms before, during, after':>32} {'slowest':>8}"
    print(f"{'':18} {times} host CPU  staging, verdict")
    right = 0
    for incident in incidents:
        its = folder / incident.name
        truth = Truth.load(its)
        staging = outcome(check_staging, incident, its)
        verdict = outcome(check_verdict, incident, truth, causes_in(its))
        right += staging == verdict == "right"
        periods = (truth.before, truth.during, truth.after)
        medians = "".join(f"{median_seconds(calls) * 1000:8.0f}" for calls in periods)
        slowest = max(call.seconds for call in truth.calls) * 1000
        busy = max(truth.host_cpu)
        figures = f"{medians:>32} {slowest:8.0f} {busy:6.0f} %"
        print(f"{incident.name:18} {figures}  {staging}, {verdict}")
        if show:
            print(f"Must say: {incident.must_say}\nMust not say: {incident.must_not_say}")
            print(top(its), top_against(its), sep="\n")
    print(f"{right} of {len(incidents)} are right.")
    return right < len(incidents)


parser = argparse.ArgumentParser(prog="python -m tests.incidents", description=__doc__)
parser.add_argument("command", choices=("record", "score"))
parser.add_argument("folder", type=Path)
parser.add_argument("names", nargs="*", metavar="NAME", help="(default: all of table.py)")
parser.add_argument("--further", action="store_true", help="also those of further.py")
parser.add_argument("--stretch", type=int, default=1, help="record periods so many times as long")
parser.add_argument("--show", action="store_true", help="also print what top says")
args = parser.parse_intermixed_args()

known = {incident.name: incident for incident in (*TABLE, *FURTHER * args.further)}
if unknown := set(args.names) - set(known):
    parser.error(f"there is no incident {min(unknown)}; choose from {', '.join(known)}")
if args.stretch < 1:
    parser.error("--stretch must be at least 1")
chosen = [known[name] for name in dict.fromkeys(args.names or known)]
if args.command == "record":
    record(chosen, args.folder, args.stretch)
elif missing := [each.name for each in chosen if not (args.folder / each.name).exists()]:
    parser.error(f"{args.folder} has no recording of {', '.join(missing)}")
else:
    sys.exit(score(chosen, args.folder, args.show))
