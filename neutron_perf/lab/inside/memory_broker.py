"""Delivery for oslo.messaging's fake:/ transport.

Its own listeners poll every 50 ms, which would add that much to every call and use CPU
while idle. It also keeps for ever the messages that nobody listens to, and hands over
Python objects where a broker hands over JSON, which Neutron's handlers rely on.
"""

import queue
from collections import defaultdict
from typing import Any

from oslo_messaging._drivers import base, impl_fake
from oslo_messaging.rpc import server
from oslo_serialization import jsonutils

from neutron_perf.lab.inside.activity import Activity


class Message(impl_fake.FakeIncomingMessage):
    def reply(self, reply: object = None, failure: object = None) -> None:
        super().reply(_through_json(reply), failure)


def _through_json(value: object) -> Any:
    return jsonutils.loads(jsonutils.dumps(value))


def install(activity: Activity) -> None:
    listeners: dict[str, list[Any]] = defaultdict(list)

    class Listener(base.PollStyleListener):
        def __init__(self, exchanges: object, targets: list[Any], pool: object = None) -> None:
            super().__init__()
            self.inbox: queue.Queue[list[Any]] = queue.Queue()
            self.target = targets[0]
            listeners[self.target.topic].append(self)

        def poll(self, *timeouts: object, **batching: object) -> list[Any]:
            return self.inbox.get()

        def stop(self) -> None:
            if self in listeners[self.target.topic]:
                listeners[self.target.topic].remove(self)
            self.inbox.put([])

    def deliver(
        exchange: object,
        topic: str,
        context: object,
        message: dict[str, Any],
        server: str | None = None,
        fanout: bool = False,
        reply_q: object = None,
    ) -> None:
        receivers = [each for each in listeners[topic] if server in (None, each.target.server)]
        for receiver in receivers if fanout else receivers[:1]:
            incoming = Message(_through_json(context), _through_json(message), reply_q, None)
            activity.begin()
            receiver.inbox.put([incoming])

    process_incoming = server.RPCServer._process_incoming

    def process_and_count(rpc_server: object, incoming: object) -> None:
        try:
            process_incoming(rpc_server, incoming)
        finally:
            activity.end()

    impl_fake.FakeListener = Listener
    impl_fake.FakeExchange.deliver_message = deliver
    server.RPCServer._process_incoming = process_and_count
