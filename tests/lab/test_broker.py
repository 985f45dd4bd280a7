import contextlib
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import amqp
import pytest

from neutron_perf.basics.errors import UserError
from neutron_perf.lab.services import broker
from tests.conftest import new_vhost
from tests.lab.traces import eventually

HOLD = """
import sys
from neutron_perf.lab.services.broker import claim
with claim(sys.argv[1]):
    print(flush=True)
    input()
"""


@pytest.fixture(scope="module")
def url():
    with new_vhost() as url:
        yield url


@pytest.fixture
def channel(url):
    parts = urlsplit(url)
    address = f"{parts.hostname}:{parts.port or 5672}"
    login = parts.username, parts.password
    with amqp.Connection(address, *login, virtual_host=parts.path[1:]) as rabbit:
        yield rabbit.channel()
        rabbit.channel().queue_delete(broker.SERVER_QUEUE)


def is_free(url, meanwhile=lambda: None):
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(broker.claim(url))
        except UserError as error:
            assert "another Neutron uses" in str(error)
            return False
        finally:
            meanwhile()
    return True


def test_of_labs_that_start_at_once_one_gets_the_virtual_host(url):
    all_tried = threading.Barrier(4, timeout=120)
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda _: is_free(url, all_tried.wait), range(4))) == 1
    assert is_free(url)


def test_a_killed_lab_frees_it(url):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, url], **pipes) as holder:
        assert holder.stdout.readline()
        assert not is_free(url)
        holder.kill()
    eventually(lambda: is_free(url))


def test_a_deployments_queue_is_respected_while_its_server_is_down(url, channel):
    channel.queue_declare(broker.SERVER_QUEUE, auto_delete=False)
    assert not is_free(url)


def test_a_labs_leftover_queue_blocks_only_while_it_is_consumed(url, channel, monkeypatch):
    monkeypatch.setattr(broker, "LEAVING_SECONDS", 0)
    channel.queue_declare(broker.SERVER_QUEUE, auto_delete=True)
    assert is_free(url)
    channel.basic_consume(broker.SERVER_QUEUE, callback=print, on_cancel=print)
    assert not is_free(url)
