"""Faults that a test turns on inside one Neutron, to show that a comparison can fail."""

import contextlib
from pathlib import Path


@contextlib.contextmanager
def planted(lab, fault):
    switch = lab.folder / fault
    switch.touch()
    try:
        yield
    finally:
        switch.unlink()


def blind_extenders(trunk_class, folder):
    """With "blind extender", extenders see no subports, though the answer has them."""
    to_dict = trunk_class.to_dict

    def faulty(trunk, **options):
        if options and Path(folder, "blind extender").exists():
            return to_dict(trunk, sub_ports=[]) | options
        return to_dict(trunk, **options)

    trunk_class.to_dict = faulty


def shift_tags(northbound_class, folder):
    """With "wrong tag", OVN gets another VLAN id than Neutron stores."""
    set_port = northbound_class.set_lswitch_port

    def faulty(*arguments, **columns):
        if columns.get("tag") and Path(folder, "wrong tag").exists():
            columns["tag"] += 1
        return set_port(*arguments, **columns)

    northbound_class.set_lswitch_port = faulty
