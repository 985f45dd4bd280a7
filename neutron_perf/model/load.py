"""The load workloads' names, which the workloads, their analysis and their reports share."""

from typing import Final

ALL: Final = "load"
BOOT_WORKLOAD: Final = "netcreate-boot"
WORKLOADS: Final = (
    "create-list-network",
    "create-list-subnet",
    "create-list-port",
    "create-list-router",
    "create-list-security-group",
    BOOT_WORKLOAD,
    "subnet-router-create",
    "securitygroup-port",
)

# Measured like the API calls, though neither is one.
UNTIL_ACTIVE: Final = "boot until ACTIVE"
ITERATION: Final = "whole iteration"


def operation(workload: str, call: str) -> str:
    """A sample's operation. The same call costs more or less in another workload."""
    return f"{workload}: {call}"


def parts(operation: str) -> tuple[str, str]:
    """The workload and the call."""
    workload, _, call = operation.partition(": ")
    return workload, call
