"""Writes the configuration files that the lab's Neutron and its clients read."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from neutron_perf.basics.errors import UserError
from neutron_perf.lab.settings import Config, LabSettings

ALIAS = "neutron_perf"
AGENT_HOST = "lab-compute"
PHYSICAL_NETWORK = "public"
FAR_NETWORK = "elsewhere"  # the compute host does not reach it
NETWORK_TYPES, OLD_NETWORK_TYPES = "project_network_types", "tenant_network_types"

# What provisions a port outside the trace of the request that bound it.
PROVISIONING_OPERATIONS = (
    "ovsdb event LogicalSwitchPortUpdateUpEvent",
    "ovsdb event LogicalSwitchPortCreateEvent",
    "task OVSNeutronAgent.process_network_ports",
    "rpc dhcp_ready_on_ports",
    "task Notifier.send_events",
)

DUMP_TYPES = ("vxlan", "vlan", "flat", "geneve", "gre", "local")
AGENT_DOWN_SECONDS = 2_000_000
QUOTA = 1_000_000  # with no limit, Neutron would not count a project's resources
QUOTAS = (
    "floatingip",
    "network",
    "port",
    "rbac_policy",
    "router",
    "router_route",
    "security_group",
    "security_group_rule",
    "subnet",
)


# A running server keeps these when their lines go, so the lab's file always has them.
LIVE_DEFAULTS = {
    "include": [],
    "exclude": ["* /healthcheck*"],
    "projects": [],
    "min_duration_ms": 0,
    "min_statements": 0,
    "max_traces_per_second": 0,
    "partial_after_seconds": 30,
    "keep_slower_than_ms": 1000,
    "resource_ids": True,
    "max_spans": 5000,
}
IN_FULL: Config = {ALIAS: {"sample_in_full": True}}  # where what a trace costs does not matter
NO_SLOW_TRACES: Config = {ALIAS: {"keep_slower_than_ms": 0}}


class Repeated(tuple[str, ...]):
    """An option's values, each on a line of its own. Only some options take more than the last."""


def neutron_options(
    settings: LabSettings, folder: Path, trace_folder: Path, counters: Path, database_url: str
) -> Config:
    def with_ours(names: Sequence[str], wanted: bool) -> list[str]:
        ours = [ALIAS] if settings.plugin and wanted else []
        return [*ours, *names] if settings.load_first else [*names, *ours]

    options: dict[str, dict[str, object]] = {
        "DEFAULT": {
            "host": "lab-controller",
            "core_plugin": "ml2",
            "service_plugins": with_ours(settings.service_plugins, True),
            "state_path": folder,
            "transport_url": settings.transport or "fake:/",
            "rpc_response_timeout": settings.rpc_response_timeout,
            "api_workers": settings.api_workers,
            "rpc_workers": settings.rpc_workers,
            "graceful_shutdown_timeout": 10,
            # The simulated agent reports once, so that no heartbeat disturbs a measurement.
            "agent_down_time": AGENT_DOWN_SECONDS,
            "use_stderr": True,
        },
        "database": {"connection": database_url, "sqlite_synchronous": False},
        "oslo_concurrency": {"lock_path": folder / "locks"},
        "oslo_messaging_rabbit": {"amqp_auto_delete": True},
        "oslo_policy": {"policy_file": folder / "policy.yaml", "policy_dirs": folder / "policy.d"},
        "quotas": {f"quota_{name}": QUOTA for name in QUOTAS},
        "ml2": {
            "type_drivers": ["vxlan", "vlan", "flat"],
            NETWORK_TYPES: "vxlan",
            "mechanism_drivers": with_ours(settings.mechanism_drivers, settings.driver),
            "extension_drivers": settings.extension_drivers,
        },
        "ml2_type_vxlan": {"vni_ranges": "1:10000"},
        "ml2_type_vlan": {"network_vlan_ranges": [f"{PHYSICAL_NETWORK}:100:1099", FAR_NETWORK]},
        "agent": {"extensions": with_ours([], settings.agent_extension)},
    }
    if settings.from_dump:
        options["ml2"]["type_drivers"] = DUMP_TYPES
    if settings.plugin:
        options[ALIAS] = LIVE_DEFAULTS | {
            "sample_rate": settings.sample_rate,
            "exporters": [trace_folder.as_uri(), *settings.exporters],
            "counters_folder": counters,
            # A measurement must lose no trace.
            "export_queue_spans": 400_000,
            "trace_folder_max_mb": 20_000,
            "follow_use": settings.follow_use,
            "export_delay": 0,  # and it waits for each
        }
        if settings.follow_ports and not settings.sample_rate:
            options[ALIAS] |= {"sample_rate": 1.0, "include": PROVISIONING_OPERATIONS}
            options[ALIAS] |= IN_FULL[ALIAS]
    if settings.osprofiler_key:
        options["profiler"] = {
            "enabled": True,
            "hmac_keys": settings.osprofiler_key,
            "connection_string": settings.osprofiler_connection,
        }
    return options


def merge(*layers: Config) -> dict[str, dict[str, object]]:
    """Later layers win. Sections are spelled as oslo.config reads them."""
    merged: dict[str, dict[str, object]] = defaultdict(dict)
    for layer in layers:
        for section, options in layer.items():
            merged[_spelled(section)].update(options)
    return merged


def value_of(options: Config, section: str, name: str) -> str:
    value = merge(options)[section].get(name, "")
    return str(value[-1] if isinstance(value, Repeated) else value).strip()


def assigned(assignments: Iterable[Sequence[str]]) -> Config:
    """From each --set's section, option and value."""
    values: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for section, option, value in assignments:
        values[_spelled(section)][option].append(value)
    return {
        section: {name: Repeated(given) if given[1:] else given[0] for name, given in each.items()}
        for section, each in values.items()
    }


def in_names_of(source: Path, layers: Iterable[Config]) -> Iterator[Config]:
    """As the Neutron in `source` names its options, and without one that it has removed."""

    def declares(module: str, option: str) -> bool:
        file = source / "neutron" / "conf" / module
        return file.is_file() and f"'{option}'".encode() in file.read_bytes()

    is_new = declares("plugins/ml2/config.py", NETWORK_TYPES)
    has_api_workers = declares("service.py", "api_workers")
    other, preferred = (OLD_NETWORK_TYPES, NETWORK_TYPES)[:: 1 if is_new else -1]
    for layer in map(merge, layers):
        if other in layer["ml2"]:
            layer["ml2"][preferred] = layer["ml2"].pop(other)
        if not has_api_workers:
            layer["DEFAULT"].pop("api_workers", None)
        yield layer


def _spelled(section: str) -> str:
    return "DEFAULT" if section.upper() == "DEFAULT" else section.lower()


def write_config(path: Path, *layers: Config) -> None:
    """A running server never sees half a file."""
    lines = []
    for section, options in merge(*layers).items():
        lines.append(f"[{section}]")
        for name, value in options.items():
            values = value if isinstance(value, Repeated) else [value]
            lines += [_option_line(name, each) for each in values]
        lines.append("")
    draft = path.with_suffix(".draft")
    draft.touch(0o600)
    draft.write_text("\n".join(lines), encoding="utf-8")
    draft.replace(path)


def _option_line(name: str, value: object) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    if "\n" in text or "\r" in text:
        raise UserError(f"the value of {name} must be one line")
    # oslo.config strips one pair of quotes, and expands $name.
    if text != text.strip(" \t'\""):
        text = f'"{text}"'
    return f"{name} = {text.replace('$', '$$')}"


def write_policy(path: Path, settings: LabSettings) -> None:
    anyone = settings.plugin and settings.members_may_trace and not settings.keystone
    rules = {"trace_request": "@"} if anyone else {}
    rules.update(settings.policy)
    lines = (f"{json.dumps(name)}: {json.dumps(rule)}\n" for name, rule in rules.items())
    path.write_text("".join(lines), encoding="utf-8")


def write_clouds(path: Path, login_of: Callable[[str], object]) -> None:
    clouds = {f"lab-{role}": login_of(role) for role in ("admin", "member")}
    path.touch(0o600)
    path.write_text(json.dumps({"clouds": clouds}, indent=2), encoding="utf-8")
