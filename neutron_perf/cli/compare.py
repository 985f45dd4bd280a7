"""neutron-perf compare: sets two runs, or folders of traces, side by side."""

import argparse

from neutron_perf.basics.files import FILE, user_path, write_whole
from neutron_perf.basics.outputs import Outputs
from neutron_perf.compare import stored
from neutron_perf.compare.report.comparison import for_terminal, to_html, to_junit, to_markdown
from neutron_perf.flame.flamegraph import step_differentials
from neutron_perf.flame.sample_files import read_steps
from neutron_perf.render.terminal import new_console, print_blocks

OUTPUTS = {"markdown": "Markdown", "junit": "JUnit XML", "html": "one offline page"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    for side in ("before", "after"):
        kinds = "a run folder, a folder of reruns, or a folder or file of traces"
        add(side, type=user_path, metavar=side.upper(), help=kinds)
    add("--all", action="store_true", help="print what did not change, too")
    for name, kind in OUTPUTS.items():
        add(f"--{name}", **FILE, help=f"write {kind}")


def run(args: argparse.Namespace) -> int:
    before, after = stored.result_files(args.before), stored.result_files(args.after)
    of_traces = stored.is_traces(args.before) or stored.is_traces(args.after)
    outputs = Outputs([args.before, args.after] if of_traces else [*before, *after])
    markdown, junit, html = (outputs.file(f"--{name}", getattr(args, name)) for name in OUTPUTS)
    comparison = stored.compare_paths(args.before, args.after, of_traces=of_traces)
    if html:
        flames = step_differentials(read_steps(before[0].parent), read_steps(after[0].parent))
        write_whole(html, to_html(comparison, flames))
    if markdown:
        write_whole(markdown, to_markdown(comparison))
    if junit:
        write_whole(junit, to_junit(comparison))
    print_blocks(new_console(), for_terminal(comparison, everything=args.all))
    return int(comparison.failed)
