"""Makes sure that a lab on RabbitMQ takes no other Neutron's messages."""

import contextlib
import re
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

import amqp

from neutron_perf.basics.errors import UserError
from neutron_perf.lab.config import value_of
from neutron_perf.lab.settings import LabSettings

EXAMPLE = "rabbit://USER:PASSWORD@HOST:5672/VHOST"
SERVER_QUEUE = "q-plugin"
LOCK_QUEUE = "neutron-perf-lab"
ANSWER_SECONDS = 30
LEAVING_SECONDS = 15  # for the processes of a lab that was just killed


def claim_if_used(settings: LabSettings) -> contextlib.AbstractContextManager[None]:
    chosen = value_of(settings.config, "DEFAULT", "transport_url")
    url = re.sub(",[^/]*", "", chosen) or settings.transport  # a cluster's nodes share their queues
    return claim(url) if url and not url.startswith("fake:") else contextlib.nullcontext()


@contextlib.contextmanager
def claim(transport_url: str) -> Iterator[None]:
    """Holds the virtual host by an exclusive queue, which RabbitMQ frees when its owner ends."""
    try:
        url = urlsplit(transport_url)
        address = f"{url.hostname}:{url.port or 5672}"
    except ValueError:
        raise UserError(f"the transport URL must look like {EXAMPLE}") from None
    if url.scheme != "rabbit" or not url.hostname or "," in url.netloc:
        raise UserError(f"the transport URL must name one RabbitMQ server, as in {EXAMPLE}")
    vhost = unquote(url.path[1:]) or "/"
    login = unquote(url.username or "guest"), unquote(url.password or "guest")
    rabbit = amqp.Connection(
        address, *login, virtual_host=vhost, connect_timeout=10, read_timeout=ANSWER_SECONDS
    )
    try:
        try:
            rabbit.connect()
            free = _take(rabbit.channel())
        except (OSError, amqp.AMQPError) as error:
            raise UserError(f"RabbitMQ at {address} cannot be used: {error}") from None
        if not free:
            raise UserError(
                f"another Neutron uses the virtual host {vhost} at {address}; give the lab its "
                "own, made with `rabbitmqctl add_vhost` and `set_permissions`"
            )
        yield
    finally:
        with contextlib.suppress(OSError, amqp.AMQPError):
            rabbit.close()


def _take(channel: Any) -> bool:
    deadline = time.monotonic() + LEAVING_SECONDS
    try:
        channel.queue_declare(LOCK_QUEUE, exclusive=True)
        channel.queue_declare(SERVER_QUEUE, passive=True)
        # A lab's queues delete themselves. RabbitMQ refuses this for a deployment's, which stay.
        channel.queue_declare(SERVER_QUEUE, auto_delete=True)
        while channel.queue_declare(SERVER_QUEUE, passive=True).consumer_count:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.2)
    except amqp.NotFound:
        return True
    except (amqp.ResourceLocked, amqp.PreconditionFailed):
        return False
    return True
