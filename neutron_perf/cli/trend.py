"""neutron-perf trend: charts several runs, build by build."""

import argparse

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.files import FILE, user_path, write_whole
from neutron_perf.basics.outputs import Outputs
from neutron_perf.compare.report.trend import follow, html
from neutron_perf.compare.stored import builds, by_start
from neutron_perf.render.terminal import STYLES, new_console, plain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", type=user_path, nargs="+", metavar="RUN", help="a run folder, or a folder of them")
    add("--html", **FILE, default="trend.html", help="(default: %(default)s)")


def run(args: argparse.Namespace) -> int:
    names = builds(args.runs)
    page = Outputs(names).file("--html", args.html)
    if len(names) < 2:
        raise UserError("a trend needs two runs or more")
    followed = list(follow(by_start(names)))
    write_whole(page, html(followed))
    console = new_console()
    for build in followed:
        verdict = plain(f"  {build.headline.text}", STYLES[build.headline.tone])
        console.print(plain(f"{build.number:3}  {build.name}") + verdict, soft_wrap=True)
    console.print()
    console.print(plain(f"Charts: {args.html}"), soft_wrap=True)
    return 0
