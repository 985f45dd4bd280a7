"""`run --cloud`: its flags, and the signing in and cleaning up that they ask for."""

import argparse
import contextlib
import logging
import shlex
from collections.abc import Mapping

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.flags import whole
from neutron_perf.basics.messages import warn
from neutron_perf.lab import flags
from neutron_perf.workloads.driver.compute import Binder, Compute
from neutron_perf.workloads.driver.ownership import Owner
from neutron_perf.workloads.runner.quotas import Quota, neutron_quotas, require_room

BOOT_FLAGS = ("image", "flavor", "host")
MAX_VOLUME_GB = 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("a real cloud, in the place of the lab").add_argument
    add("--cloud", type=given_name, metavar="NAME", help="its name in clouds.yaml")
    add(
        "--image",
        type=given_name,
        metavar="NAME",
        help="boot servers from this image, through Nova",
    )
    add("--flavor", type=given_name, metavar="NAME", help="and with this flavor")
    add("--host", type=given_name, metavar="NAME", help="or only bind ports to this host, as admin")
    add(
        "--boot-volume",
        **whole(1, MAX_VOLUME_GB, "GB"),
        help="boot each server from a new volume of this size, which is deleted with it",
    )
    add("--ignore-quotas", action="store_true", help="start even if the run does not fit them")


def given_name(text: str) -> str:
    """An empty one, as from a variable that is not set, would stand for the default cloud."""
    if not text.strip():
        raise argparse.ArgumentTypeError("the name is empty")
    return text


def check(args: argparse.Namespace, *, boots: bool) -> None:
    """Refuses bad flags before anything is made or started."""
    given = [flag for flag in BOOT_FLAGS if getattr(args, flag)]
    if args.boot_volume and not args.image:
        raise UserError("--boot-volume needs --cloud, --image and --flavor")
    if not args.cloud:
        if given or args.ignore_quotas:
            raise UserError(f"--{given[0] if given else 'ignore-quotas'} needs --cloud")
        flags.settings(args)
        return
    lab_flags = argparse.ArgumentParser(add_help=False)
    flags.add_arguments(lab_flags)
    for dest, default in (vars(lab_flags.parse_args([])) | {"flame": False}).items():
        if getattr(args, dest) != default:
            flag = "set" if dest == "assignments" else dest.replace("_", "-")
            raise UserError(f"--{flag} is for the lab, and does not go with --cloud")
    if (boots or given) and given not in (["image", "flavor"], ["host"]):
        raise UserError("to boot servers in a cloud, give either --image and --flavor, or --host")


class CloudRun:
    """Signs in at once, so that a mistake shows before anything is made."""

    def __init__(
        self, cloud_name: str, timeout: float, *, servers: bool, run_id: str | None = None
    ) -> None:
        # Importing openstacksdk takes a second, which a run in the lab need not wait.
        from neutron_perf.workloads.runner.openstack_sdk import Cloud, Nova

        # Their warnings would repeat what our one line says.
        for library in ("openstack", "keystoneauth"):
            logging.getLogger(library).addHandler(logging.NullHandler())
        self._cloud = Cloud(cloud_name, timeout)
        self.owner = Owner(self._cloud.neutron(), run_id)
        self._nova = Nova(self._cloud, self.owner.mark)
        self._servers = servers
        if servers:
            self.owner.delete_servers = self._nova.delete_servers

    @property
    def clean_command(self) -> str:
        words = ["neutron-perf", "clean", "--cloud", self._cloud.name, self.owner.run_id]
        return shlex.join(words + ["--servers"] * self._servers)

    def compute(self, args: argparse.Namespace) -> Compute:
        if not self._servers:
            return Binder(self.owner.client, args.host)
        self._nova.choose(args.image, args.flavor, args.boot_volume)
        return self._nova

    def require(self, needs: Mapping[str, int]) -> None:
        """Call it after compute(). `needs` is the most that the run holds at once.

        Its keys are the names of Neutron's quotas, and "server".
        """
        project_id = self._cloud.sdk.session.get_project_id()
        readers = [lambda: neutron_quotas(self.owner.client, project_id)]
        if self._servers:
            needs = {**needs, **self._nova.needs(needs.get("server", 0))}
            readers += [self._nova.quotas, self._nova.volume_quotas]
        quotas: dict[str, Quota] = {}
        for read in readers:
            try:
                quotas |= read()
            except UserError as error:
                _say(f"not all quotas could be checked: {error}")
        require_room(needs, quotas)

    def announce(self) -> None:
        _say(f"should this run be killed, `{self.clean_command}` deletes what it made")

    def clean_up(self) -> None:
        _say("deleting what this run made")
        try:
            self.owner.sweep()
        except UserError as error:
            raise UserError(
                f"not all that this run made could be deleted: {error}; "
                f"try again with `{self.clean_command}`"
            ) from error


def _say(message: str) -> None:
    # A terminal that was closed must not stop the cleaning up.
    with contextlib.suppress(OSError):
        warn(message)
