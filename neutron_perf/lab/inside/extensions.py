"""What the lab learns from the API's extensions, once Neutron has loaded them."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from neutron import manager
from oslo_config import cfg

from neutron_perf.lab.config import QUOTA
from neutron_perf.lab.inside import RESOURCES_FILE

CONVERTED = {"to_boolean": "type:boolean", "to_int": "type:integer"}


def take_in() -> None:
    _lift_quotas()
    draft = Path(f"{RESOURCES_FILE}.{os.getpid()}")  # each API worker writes the same
    draft.write_text(json.dumps(list(_resources()), default=_as_data))
    draft.replace(RESOURCES_FILE)


def _lift_quotas() -> None:
    """A plugin's are unknown when the configuration is written. That still has the last word."""
    for name, limit in list(cfg.CONF.QUOTAS.items()):
        if name.startswith("quota_") and type(limit) is int and limit >= 0:
            cfg.CONF.set_default(name, QUOTA, "QUOTAS")


def _resources() -> Iterator[dict[str, Any]]:
    loaded = manager.NeutronManager.get_instance()
    prefixes = {
        collection: prefix
        for prefix, collections in loaded.path_prefix_resource_mappings.items()
        for collection in collections
    }
    for key, controller in sorted(loaded.resource_controller_mappings.items()):
        if not getattr(controller, "resource_info", None):
            continue
        collection = key.rpartition("/")[2]
        prefix = None if controller.parent else prefixes.get(collection)
        attributes = {
            name: {
                "in_create": bool(rules.get("allow_post")),
                "in_update": bool(rules.get("allow_put")),
                "required": "default" not in rules,
                "checks": _checks(rules),
            }
            for name, rules in controller.resource_info.items()
            if isinstance(rules, dict)
        }
        yield {
            "path": f"{prefix}/{collection}" if prefix else collection,
            "member": controller.resource,
            "parent": controller.parent,
            "key": controller.primary_key or "id",
            "attributes": attributes,
        }


def _checks(rules: dict[str, Any]) -> dict[str, Any]:
    """Some attributes show their type only by their converter."""
    converter = getattr(rules.get("convert_to"), "__name__", "")
    types = {check: None for word, check in CONVERTED.items() if word in converter}
    return types | (rules.get("validate") or {})


def _as_data(value: object) -> object:
    return sorted(value, key=str) if isinstance(value, set | frozenset) else None
