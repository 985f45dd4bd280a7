"""Will Neutron load the plugin, understand its options and trace anything?"""

import importlib.metadata
from collections.abc import Iterable, Iterator

from oslo_config import cfg
from oslo_utils import uuidutils

from neutron_perf.doctor.note import Note
from neutron_perf.server import options
from neutron_perf.server.config import Config

ALIAS = "neutron_perf"
DEFAULT_HMAC_KEY = "SECRET_KEY"
BROKER = "messaging://"
CHOICES = ("include", "exclude", "projects")


def check_plugin(config: Config) -> Iterator[Note]:
    subject = "[DEFAULT] service_plugins"
    plugins = config.get("DEFAULT", cfg.ListOpt("service_plugins", default=[]))
    (entry,) = importlib.metadata.distribution("neutron-perf").entry_points.select(
        group="neutron.service_plugins"
    )
    if {ALIAS, entry.value.replace(":", ".")} & set(plugins):
        yield Note("ok", subject, f"loads {ALIAS}")
    else:
        fix = f"Add {ALIAS} to the comma-separated list, and restart Neutron."
        yield Note("problem", subject, f"does not load {ALIAS}", fix)

    subject = "[ml2] mechanism_drivers"
    drivers = config.get("ml2", cfg.ListOpt("mechanism_drivers"))
    if drivers is None:
        yield Note(
            "warning", subject, "is not in these files", "If you use ML2, give its file too."
        )
    elif drivers == [ALIAS]:
        fix = "Keep your own driver in the list, such as ovn or openvswitch."
        yield Note("problem", subject, f"has only {ALIAS}, which binds no port", fix)
    elif ALIAS in drivers:
        yield Note("ok", subject, f"loads {ALIAS}")
    else:
        message = f"does not load {ALIAS}, so traces lack ports' life cycles"
        yield Note("warning", subject, message, f"Add {ALIAS} to the list if you want them.")


def check_options(config: Config) -> Iterator[Note]:
    known = options.BY_NAME.keys()
    for name in sorted(config.sections.get(options.GROUP, {}).keys() - known):
        # Only a plain word that is like one of ours is shown: anything else may hold a token.
        if close := options.closest(name):
            shown = name if name.replace("-", "_").isidentifier() else f"a name like {close}"
            subject = f"[{options.GROUP}] {shown}"
            yield Note("problem", subject, "is not an option", f"Rename it to {close}.")
        else:
            fix = f"Remove any but these: {', '.join(known)}."
            yield Note("warning", f"[{options.GROUP}]", "has an unknown option", fix)
    for section in config.misspelt_sections:
        yield Note("problem", f"[{section}]", "is not read", f"Rename it to [{options.GROUP}].")
    for name in sorted(config.sections["DEFAULT"].keys() & known):
        yield Note("problem", f"[DEFAULT] {name}", "is not read", f"Move it to [{options.GROUP}].")


def check_sampling(config: Config) -> Iterator[Note]:
    subject = f"[{options.GROUP}] sample_rate"
    rate, include, exclude = (config.ours[n] for n in ("sample_rate", "include", "exclude"))
    if "sample_rate" in config.ours.faults:
        return
    automatic = config.ours["auto_traces_per_minute"]
    slow_ms = config.ours["keep_slower_than_ms"]
    if slow_ms and not (rate or automatic):
        yield Note("ok", subject, f"is 0, but requests of {slow_ms:g} ms or more leave a trace")
    elif not (rate or automatic):
        message = "is 0, so only requests that ask for it are traced in full"
        fix = "To trace others too, set a share such as 0.01, or auto_traces_per_minute."
        yield Note("warning", subject, message, fix)
    elif "*" in exclude or (include and set(include) <= set(exclude)):
        subject = f"[{options.GROUP}] exclude"
        yield Note("problem", subject, "leaves nothing to sample", "Narrow its patterns.")
    elif rate:
        limits = (*CHOICES, "min_duration_ms", "min_statements", "max_traces_per_second")
        yield Note(
            "ok", subject, f"samples {rate * 100:g} % of requests{_narrowed(config, limits)}"
        )
    else:
        message = f"is 0, but each worker traces up to {automatic:g} costly requests a minute"
        yield Note("ok", subject, message + _narrowed(config, CHOICES))


def _narrowed(config: Config, limits: Iterable[str]) -> str:
    names = ", ".join(name for name in limits if config.ours[name])
    return f", narrowed by {names}" if names else ""


def check_projects(config: Config) -> Iterator[Note]:
    if not all(map(uuidutils.is_uuid_like, config.ours["projects"])):
        message = "holds something that does not look like a project's id"
        fix = "Give ids, not names: openstack project show -c id NAME"
        yield Note("warning", f"[{options.GROUP}] projects", message, fix)


def osprofiler_is_on(config: Config) -> bool:
    old_name = config.get("profiler", cfg.BoolOpt("profiler_enabled", default=False))
    return bool(config.get("profiler", cfg.BoolOpt("enabled", default=old_name)))


def check_osprofiler(config: Config) -> Iterator[Note]:
    if not osprofiler_is_on(config):
        message = "is off, so `openstack --os-profile` traces nothing in Neutron"
        yield Note("ok", "[profiler] enabled", message)
        return
    keys = config.get("profiler", cfg.ListOpt("hmac_keys", default=[DEFAULT_HMAC_KEY]))
    subject, fix = "[profiler] hmac_keys", "Set a key of your own: openssl rand -hex 24"
    if DEFAULT_HMAC_KEY in keys:
        message = "has the default HMAC key, so anyone can force traces without logging in"
        yield Note("problem", subject, message, fix)
    elif not any(keys):
        yield Note("problem", subject, "is empty, so no signed request is traced", fix)
    else:
        yield Note("ok", subject, "does not have the default key")
    connection = config.get("profiler", cfg.StrOpt("connection_string", default=BROKER))
    if connection.startswith(BROKER):
        message = "sends signed traces to the queue profiler.info, which grows until it is read"
        fix = "Cap that queue with a broker policy, or use a store such as redis://."
        yield Note("warning", "[profiler] connection_string", message, fix)
    if connection.startswith("jaeger://"):
        message = "names the jaeger:// driver, which OSProfiler 4.4 removed"
        fix = f"Use redis:// here, and jaeger+http:// in [{options.GROUP}] exporters."
        yield Note("warning", "[profiler] connection_string", message, fix)
