"""A command for each port against one connection, on a real ovsdb-server."""

from typing import Final

NAMES: Final = ("ovsdb-ports",)

VSCTL: Final = "ovs-vsctl"
SUDO: Final = "sudo"
ROOTWRAP: Final = "rootwrap"
NATIVE: Final = "ovsdbapp"
METHODS: Final = (VSCTL, SUDO, ROOTWRAP, NATIVE)
AS_ROOT: Final = (SUDO, ROOTWRAP)

# A step's size is the number of ports on the bridge, its own included.
ADD_ONE: Final = "add one port"
DELETE_ONE: Final = "delete one port"
ADD_ALL: Final = "add N ports"
ADD_AND_DELETE_ALL: Final = "add and delete N ports"
# Each total, and the steps that it adds up.
TOTALS: Final = {ADD_ALL: (ADD_ONE,), ADD_AND_DELETE_ALL: (ADD_ONE, DELETE_ONE)}

# Keys of the result's parameters.
OVS_VERSION: Final = "open_vswitch"
OVSDBAPP_VERSION: Final = "ovsdbapp"
LEFT_OUT: Final = "left_out"  # "METHOD: REASON" for each that could not run
