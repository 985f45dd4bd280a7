"""The tables and the chart of docs/results/trunk-study.md, on stock and patched Neutron.

python -m benchmarks.study --run FOLDER --database URL --transports STOCK_URL PATCHED_URL
python -m benchmarks.study RUN_FOLDER... [--chart docs/images/before-after.svg]
"""

import argparse
import math
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median
from xml.etree import ElementTree

import pygal

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.flags import whole_number
from neutron_perf.basics.words import three_digits
from neutron_perf.results.model import Sample
from neutron_perf.results.result_file import read_result
from neutron_perf.workloads import trunk as op
from neutron_perf.workloads.trunk.plan import MAX_SIZE

# Stock Neutron would need hours to fill a full trunk by single adds.
SIZES = {
    "at-boot": (1, 64, 256, 1024, MAX_SIZE),
    "one-by-one": (1, 64, 256),
    "batches": (256,),
}
COLUMNS = sorted({size for sizes in SIZES.values() for size in sizes})
TABLES = (
    *(op.ADD_ONE, op.ADD_ALL, op.ADD_ALL_SETTLED, op.CREATE, op.BOOT_BIND, op.BOOT_SETTLED),
    *(op.LIST_PARENT, op.LIST_UNRELATED, op.LIST_UNKNOWN, op.LIST_ALL),
    *(op.BATCH_BIND, op.BATCHES_SETTLED),
)
PANELS = {
    op.BOOT_BIND: "Bind N subports at boot",
    op.CREATE: "Create a trunk with N subports",
    op.ADD_ALL: "Add N subports one by one",
}
METRICS = {"seconds": "Seconds", "cpu_seconds": "CPU seconds", "objects": "ORM objects"}
COLOURS = {"stock": "#c8501e", "patched": "#1f6fb2"}
WIDTH, HEIGHT = 320, 270

Runs = dict[str, dict[str, dict[int, list[Sample]]]]  # by build, operation and size


def run(out: Path, database: str, transports: dict[str, str], up_to: int) -> list[Path]:
    """The builds take turns, so that neither slows the other. Returns the runs' folders."""
    folders = []
    for workflow, planned in SIZES.items():
        sizes = sorted({min(size, up_to) for size in planned})
        for build in transports:
            folders.append(out / f"{workflow}-{build}")
            if (folders[-1] / "result.json").exists():
                if stopped := read_result(folders[-1]).stopped:
                    raise UserError(f"{folders[-1]} did not finish ({stopped}): move it away")
                print(f"Keeping {folders[-1]}, which has finished", file=sys.stderr)
                continue
            command = [
                *(sys.executable, "-m", "neutron_perf", "run", "trunk", "--api-workers", "1"),
                *("--database", database, "--transport", transports[build]),
                *("--workflows", workflow, "--sizes", ",".join(map(str, sizes))),
                *("--out", str(folders[-1])),
                *(["--patched"] if build == "patched" else []),
            ]
            if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
                raise UserError(f"the run of {workflow} on {build} Neutron failed")
    return folders


def read(folders: list[Path]) -> Runs:
    runs: Runs = {build: defaultdict(lambda: defaultdict(list)) for build in COLOURS}
    for result in map(read_result, folders):
        for sample in result.samples:
            build = "patched" if result.settings.patched else "stock"
            runs[build][sample.operation][sample.size].append(sample)
    return runs


def figure(samples: list[Sample], metric: str) -> float:
    return float(median(getattr(sample, metric) for sample in samples))


def cell(samples: list[Sample] | None, metric: str) -> str:
    if not samples:
        return ""
    outcome = samples[0].outcome
    return three_digits(figure(samples, metric)) if outcome == "ok" else outcome


def print_table(runs: Runs, metric: str) -> None:
    print(f"| {METRICS[metric]} | Neutron |", " | ".join(f"{size:,}" for size in COLUMNS), "|")
    print("|---|---|" + "--:|" * len(COLUMNS))
    for operation in TABLES:
        if not any(operations[operation] for operations in runs.values()):
            continue
        for label, build in zip((operation, ""), runs, strict=True):
            cells = (cell(runs[build][operation].get(size), metric) for size in COLUMNS)
            print(f"| {label} | {build} |", " | ".join(cells), "|")
    print()


def draw(runs: Runs) -> bytes:
    size = {"width": str(WIDTH * len(PANELS)), "height": str(HEIGHT)}
    ElementTree.register_namespace("", "http://www.w3.org/2000/svg")
    page = ElementTree.Element("{http://www.w3.org/2000/svg}svg", size)
    style = pygal.style.Style(
        background="white",
        colors=tuple(COLOURS.values()),
        font_family="sans-serif",
        title_font_size=13,
        legend_font_size=12,
        label_font_size=11,
        major_label_font_size=11,
        stroke_width=2,
    )
    for number, (operation, title) in enumerate(PANELS.items()):
        lines = {
            build: [(n, figure(each, "cpu_seconds")) for n, each in sorted(of[operation].items())]
            for build, of in runs.items()
        }
        largest = max((n for points in lines.values() for n, _ in points), default=0)
        plot = pygal.XY(
            width=WIDTH,
            height=HEIGHT,
            explicit_size=True,
            margin=12,
            title=title,
            x_title="N",
            y_title="Server's CPU",
            x_labels=[*(math.ceil(largest / 4) * step for step in range(4)), largest],
            include_x_axis=True,
            max_scale=6,
            value_formatter=lambda value: f"{value:g} s",
            legend_at_bottom=True,
            legend_at_bottom_columns=2,
            style=style,
            js=[],
        )
        for build, points in lines.items():
            plot.add(build, points)
        panel = ElementTree.fromstring(plot.render())
        panel.set("x", str(number * WIDTH))
        for definitions in panel.iterfind("{*}defs"):
            definitions[:] = definitions.findall("{*}style")  # no scripts
        page.append(panel)
    return bytes(ElementTree.tostring(page))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("folders", type=Path, nargs="*", help="runs of the trunk workload that exist already")
    add("--run", type=Path, metavar="FOLDER", help="run the study first, into this folder")
    add("--database", metavar="URL", help="a MariaDB server")
    add("--transports", nargs=2, metavar=("STOCK", "PATCHED"), help="two RabbitMQ virtual hosts")
    add("--up-to", type=whole_number(1, MAX_SIZE), default=MAX_SIZE, metavar="SUBPORTS")
    add("--chart", type=Path)
    args = parser.parse_args()
    if bool(args.run) == bool(args.folders):
        parser.error("give either --run or the folders of earlier runs")
    if args.run and not (args.database and args.transports):
        parser.error("--run needs --database and --transports")
    try:
        if args.run:
            transports = dict(zip(COLOURS, args.transports, strict=True))
            args.folders = run(args.run, args.database, transports, args.up_to)
        runs = read(args.folders)
    except UserError as error:
        print(error, file=sys.stderr)
        return error.exit_status
    for metric in METRICS:
        print_table(runs, metric)
    if args.chart:
        args.chart.write_bytes(draw(runs))
    return 0


if __name__ == "__main__":
    sys.exit(main())
