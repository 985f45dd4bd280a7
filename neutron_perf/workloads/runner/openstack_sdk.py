"""A real cloud from clouds.yaml. openstacksdk signs in and boots; our lighter client measures."""

import contextlib
import json
import os
import time
from collections.abc import Iterator
from typing import Any

import keystoneauth1.exceptions
import openstack
import requests
import yaml
from openstack.config import loader

from neutron_perf.basics.errors import UserError
from neutron_perf.lab.client import ApiError, Client, Response, ServerGone, one_line
from neutron_perf.workloads.driver.compute import Booted
from neutron_perf.workloads.runner.quotas import Quota

SERVER_DELETE_SECONDS = 600


def _require_valid(variable: str, usual_places: list[str]) -> None:
    """openstacksdk passes over a file that it cannot read, to one that may name another cloud."""
    chosen = os.environ.get(variable) or next(filter(os.path.exists, usual_places), None)
    if chosen is None:
        return
    try:
        with open(chosen) as stream:
            (json.load if chosen.endswith(".json") else yaml.safe_load)(stream)
    except OSError as error:
        raise UserError(f"{chosen}: {error.strerror}") from error
    except UnicodeError as error:
        raise UserError(f"{chosen} is not UTF-8, which openstacksdk needs") from error
    except json.JSONDecodeError as error:
        raise UserError(f"{chosen} is not valid JSON: {error}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        # Its own words quote the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        place = f"{chosen}, line {mark.line + 1}," if mark else chosen
        raise UserError(f"{place} is not valid YAML") from error


class Cloud:
    def __init__(self, name: str, timeout: float) -> None:
        self.name = name
        self._timeout = timeout
        _require_valid("OS_CLIENT_CONFIG_FILE", loader.CONFIG_FILES)
        _require_valid("OS_CLIENT_SECURE_FILE", loader.SECURE_FILES)
        try:
            self.sdk: Any = openstack.connect(cloud=name, api_timeout=timeout)
        except Exception as error:  # A file of the wrong shape raises any kind.
            said = one_line(str(error))
            raise UserError(f"cannot use cloud {name!r} of clouds.yaml: {said}") from error

    def neutron(self) -> Client:
        """Signs in, and makes sure that it is Neutron that answers."""
        session = self.sdk.session
        with _translated(f"cannot sign in to cloud {self.name!r}"):
            endpoint = self.sdk.config.get_session_endpoint("network")
        if not endpoint:
            raise UserError(f"cloud {self.name!r} has no network endpoint in this region")
        self._token()
        # The proxy and the CA bundle that the environment gives openstacksdk's own requests.
        chosen = requests.Session().merge_environment_settings(
            endpoint, {}, None, session.verify, None
        )
        verify = chosen["verify"]
        try:
            client = Client(
                endpoint,
                token=self._token,
                timeout=self._timeout,
                ca_file=verify if isinstance(verify, str) else None,
                verify=bool(verify),
                certificate=session.cert,
                proxy=requests.utils.select_proxy(endpoint, chosen["proxies"]),
            )
            client.list("networks", name="neutron-perf", fields="id", limit=1)
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"the network endpoint of {self.name!r} is not Neutron's") from error
        return client

    def _token(self) -> str:
        """The session keeps it, and renews it before it expires."""
        with _translated(f"cannot sign in to cloud {self.name!r}"):
            token = self.sdk.session.get_token()
        if not token:
            raise UserError(f"cloud {self.name!r} has an auth_type that gives no token")
        return str(token)


class Nova:
    """Boots real servers. They all have one name, by which they are found and deleted."""

    def __init__(self, cloud: Cloud, server_name: str) -> None:
        self._sdk = cloud.sdk
        self._name = server_name
        self._kind: dict[str, Any] = {}
        self._each: dict[str, int] = {}  # what one server takes of each quota

    def choose(self, image_name: str, flavor_name: str, volume_gb: int | None = None) -> None:
        with _translated("cannot find the image and the flavor"):
            image = self._sdk.image.find_image(image_name, ignore_missing=False)
            flavor = self._sdk.compute.find_flavor(flavor_name, ignore_missing=False)
        self._kind = {"flavor_id": flavor.id}
        self._each = {"instances": 1, "cores": flavor.vcpus, "ram": flavor.ram}
        if not volume_gb:
            self._kind["image_id"] = image.id
            return
        if volume_gb < (image.min_disk or 0):
            raise UserError(f"that image needs --boot-volume {image.min_disk} or more")
        root = {
            "boot_index": 0,
            "source_type": "image",
            "uuid": image.id,
            "destination_type": "volume",
            "volume_size": volume_gb,
            "delete_on_termination": True,
        }
        self._kind["block_device_mapping"] = [root]
        self._each |= {"volumes": 1, "gigabytes": volume_gb}

    def needs(self, servers: int) -> dict[str, int]:
        return {name: servers * amount for name, amount in self._each.items()}

    def quotas(self) -> dict[str, Quota]:
        with _translated("Nova did not tell its limits"):
            limits = self._sdk.compute.get_limits().absolute
        return {
            "instances": Quota(limits.instances, limits.instances_used),
            "cores": Quota(limits.total_cores, limits.total_cores_used),
            "ram": Quota(limits.total_ram, limits.total_ram_used),
        }

    def volume_quotas(self) -> dict[str, Quota]:
        if "volumes" not in self._each:
            return {}
        with _translated("Cinder did not tell its limits"):
            limits = self._sdk.block_storage.get_limits().absolute
        return {
            "volumes": Quota(limits.max_total_volumes, limits.total_volumes_used),
            "gigabytes": Quota(limits.max_total_volume_gigabytes, limits.total_gigabytes_used),
        }

    def boot(self, port_id: str, *, trace: bool) -> Booted:
        started = time.perf_counter()
        with _translated("Nova did not boot a server"):
            server = self._sdk.compute.create_server(
                name=self._name, networks=[{"port": port_id}], **self._kind
            )
        return Booted(Response(202, b"", time.perf_counter() - started, None, {}), server.id)

    def delete_servers(self) -> None:
        with _translated("Nova did not delete the servers"):
            compute = self._sdk.compute
            # Nova takes the name as a pattern.
            servers = [s for s in compute.servers(name=self._name) if s.name == self._name]
            for server in servers:
                compute.delete_server(server)
            for server in servers:
                compute.wait_for_delete(server, interval=1, wait=SERVER_DELETE_SECONDS)


@contextlib.contextmanager
def _translated(what: str) -> Iterator[None]:
    try:
        yield
    except (
        openstack.exceptions.SDKException,
        keystoneauth1.exceptions.ClientException,
        OSError,
    ) as error:
        message = f"{what}: {one_line(str(error))}"
        if status := getattr(error, "status_code", None) or getattr(error, "http_status", None):
            raise ApiError(message, status) from error
        raise ServerGone(message) from error
