"""The flags that serve, run and audit share, and the lab settings that they give."""

import argparse
import contextlib
import dataclasses
import re
from typing import Any

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.files import FILE, FOLDER, PATH
from neutron_perf.basics.flags import whole
from neutron_perf.basics.outputs import Outputs
from neutron_perf.export import destinations
from neutron_perf.export.base import ExportSettings
from neutron_perf.export.folder import FolderDestination
from neutron_perf.lab import Jaeger, LabSettings, identity
from neutron_perf.lab.config import assigned, merge
from neutron_perf.lab.settings import BACKENDS, MAX_FILL, OVN, SIMULATED

DEFAULTS = LabSettings()
MAX_WORKERS = 128
MAX_RPC_TIMEOUT = 86_400
ASSIGNMENT = re.compile(r"([\w:-]+)\.(\w+)\s*=\s*(.*)")
# Each sets the field of its own name.
SETTINGS_FLAGS = (
    *("release", "python", "source", "patched", "fill", "from_dump", "backend", "dhcp_agent"),
    *("database", "transport", "api_workers", "rpc_workers", "allow_database_changes"),
    *("service_plugins", "extension_drivers"),
)


def add_neutron_choice(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("which Neutron")
    add = group.add_argument
    add("--release", metavar="N", help="Neutron 26 to 29, or one such as 28.0.1; installed once")
    add("--python", **PATH, help="the Python of an environment with Neutron")
    add("--source", **FOLDER, help="a Neutron checkout, run where it is")
    add("--patched", action="store_true", help="apply our speed-ups to a private copy")
    return group


def add_fill(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--fill",
        **whole(0, MAX_FILL),
        default=0,
        help="start with a cloud of N ports that other projects own, and all else in proportion",
    )


def add_dump(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--from-dump",
        **FILE,
        help="start with a copy of the cloud in this mysqldump, packed or not; needs --database",
    )


def add_backend(group: argparse._ArgumentGroup) -> None:
    """For a command whose counts must repeat."""
    group.add_argument(
        "--backend",
        choices=(SIMULATED, OVN),
        help="what wires ports: a simulated agent (the default), or real OVN",
    )


def add_arguments(
    parser: argparse.ArgumentParser, *, backends: bool = True, fill: bool = True
) -> None:
    add_neutron_choice(parser)
    group = parser.add_argument_group("how it runs")
    add = group.add_argument
    if fill:
        add_fill(group)
    add_dump(group)
    if backends:
        add(
            "--backend",
            choices=BACKENDS,
            help="what wires ports: a simulated agent (the default), real OVN, or the real "
            "Open vSwitch agent",
        )
        add("--dhcp-agent", action="store_true", help="with --backend ovs, the real DHCP agent too")
        add(
            "--background-workers",
            action=argparse.BooleanOptionalAction,
            help="run Neutron's periodic workers, and OVN's maintenance worker (default: in serve)",
        )
    add(
        "--database",
        metavar="URL",
        help="a MariaDB or MySQL server, on which the lab makes a database",
    )
    add("--transport", metavar="URL", help="a RabbitMQ virtual host that no Neutron uses")
    for name, kind in (("api", "uWSGI"), ("rpc", "RPC")):
        add(
            f"--{name}-workers",
            **whole(1, MAX_WORKERS),
            help=f"{kind} workers, with --transport "
            f"(default: {getattr(DEFAULTS, f'{name}_workers')})",
        )
    add(
        "--rpc-timeout",
        **whole(1, MAX_RPC_TIMEOUT, "SECONDS"),
        default=DEFAULTS.rpc_response_timeout,
        help="Neutron's rpc_response_timeout (default: %(default)s)",
    )
    for name in ("service_plugins", "extension_drivers"):
        add(
            f"--{name.replace('_', '-')}",
            type=_names,
            metavar="A,B",
            help=f"in the place of {','.join(getattr(DEFAULTS, name))}",
        )
    add(
        "--set",
        type=_assignment,
        action="append",
        default=[],
        dest="assignments",
        metavar="SECTION.OPTION=VALUE",
        help="any Neutron option; may be repeated, also for one option that takes several values",
    )
    add(
        "--allow-database-changes",
        action="store_true",
        help="migrate and write to a database that --set names, even if it holds data",
    )
    add("--lab-folder", **FOLDER, help="keep configuration and logs here")

    add = parser.add_argument_group("where else traces go").add_argument
    add("--jaeger", action="store_true", help="start jaeger-all-in-one, found on PATH")
    add(
        "--export",
        action="append",
        default=[],
        metavar="URL",
        help="a collector, as otlp+http://HOST:4318 or jaeger+http://HOST:14268; may be repeated",
    )


def jaeger(args: argparse.Namespace) -> contextlib.AbstractContextManager[Jaeger | None]:
    return Jaeger() if args.jaeger else contextlib.nullcontext()


def settings(args: argparse.Namespace, jaeger: Jaeger | None = None, **fields: Any) -> LabSettings:
    """The fields are the command's own defaults, which the user's flags override."""
    config = merge(fields.get("config", {}), assigned(args.assignments))
    if (args.api_workers or args.rpc_workers) and not args.transport:
        raise UserError("several workers need --database and --transport")
    outputs = Outputs()
    outputs.run_folder("--out", getattr(args, "out", None))
    outputs.folder("--lab-folder", args.lab_folder)
    for url in args.export:
        if isinstance(destination := destinations.parse(url, ExportSettings()), FolderDestination):
            outputs.folder("--export", destination.path)
    flags: dict[str, Any] = {name: getattr(args, name, None) for name in SETTINGS_FLAGS} | {
        "rpc_response_timeout": args.rpc_timeout,
        "folder": args.lab_folder,
        "config": dict(config),
        "exporters": [*args.export, *([jaeger.exporter] if jaeger else [])],
    }
    given = {name: value for name, value in flags.items() if value not in (None, False, 0)}
    if (background := getattr(args, "background_workers", None)) is not None:
        given["background_workers"] = background
    chosen = dataclasses.replace(DEFAULTS, **fields | given)
    if getattr(args, "jaeger", False) and identity.is_private(chosen):
        raise UserError(
            "--jaeger has no login, so every user of this machine could read your cloud's ids in "
            "it; leave it out and use `explain`, or --export to a Jaeger of your own"
        )
    return chosen


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _assignment(text: str) -> tuple[str, ...]:
    match = ASSIGNMENT.fullmatch(text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} must look like DEFAULT.debug=true")
    return match.groups()
