"""A simulated ProxySQL: a client's statements go to the server's sessions in turn.

As in ProxySQL, a client keeps its session only from a write to the end of that transaction, and a
read outside one is committed at once. It takes any login, and knows only the commands that PyMySQL
sends.
"""

import contextlib
import itertools
import re
import socketserver
import struct
from queue import SimpleQueue

import pymysql

from tests.cli.relay import serving

QUIT, QUERY = 1, 3
OK = b"\0\0\0\0\0\0\0"
# Long passwords and flags, a first database, protocol 4.1, transactions, and a scramble.
CAPABILITIES = 0xA20D
PINS = re.compile(
    rb"\s*(INSERT|UPDATE|DELETE|REPLACE|SAVEPOINT|BEGIN)|.* FOR UPDATE|.* LOCK IN ", re.I | re.S
)


def packet(number, body):
    return struct.pack("<I", len(body) | number << 24) + body


def read_packet(stream):
    head = stream.read(4)
    return head + stream.read(int.from_bytes(head[:3], "little"))


def answer_to(session, command):
    """The server's packets as they are."""
    session._sock.sendall(command)
    packets = [read_packet(session._rfile)]
    for _ in range(2 * (packets[0][4] not in (0x00, 0xFF))):  # the columns, and then the rows
        packets.append(read_packet(session._rfile))
        while not (packets[-1][4] == 0xFF or (packets[-1][4] == 0xFE and len(packets[-1]) < 13)):
            packets.append(read_packet(session._rfile))
        if packets[-1][4] == 0xFF:
            break
    return b"".join(packets)


class Client(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        proxy, self.pinned = self.server, None
        hello = b"\x0a" + proxy.version + b"\0" + struct.pack("<I", next(proxy.ids)) + b"x" * 8
        hello += struct.pack("<xHBHHB10x", CAPABILITIES, 45, 0, 0, 21) + b"x" * 12 + b"\0"
        self.wfile.write(packet(0, hello))
        read_packet(self.rfile)
        self.wfile.write(packet(2, OK))
        with contextlib.suppress(OSError):
            while len(command := read_packet(self.rfile)) > 4 and command[4] != QUIT:
                self.wfile.write(self.answer(command))
        if self.pinned:
            self.answer(packet(0, b"\x03ROLLBACK"))

    def answer(self, command):
        text = command[5:].upper()
        if command[4] != QUERY or text.startswith(b"SET AUTOCOMMIT"):
            return packet(1, OK)
        session = self.pinned or self.server.idle.get(timeout=60)
        if not self.pinned and PINS.match(text):
            answer_to(session, packet(0, b"\x03BEGIN"))
            self.pinned = session
        answer = answer_to(session, command)
        if not self.pinned or text in (b"COMMIT", b"ROLLBACK"):
            self.pinned = None
            self.server.idle.put(session)
        return answer


@contextlib.contextmanager
def multiplexer(url, sessions=3):
    """Gives the URL of the same database through the proxy."""
    proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Client)
    proxy.idle, proxy.ids = SimpleQueue(), itertools.count(1)
    login = {"host": url.host, "port": url.port, "user": url.username, "password": url.password}
    with contextlib.ExitStack() as stack:
        for _ in range(sessions):
            session = pymysql.connect(
                **login,
                database=url.database,
                autocommit=True,
                ssl_disabled=True,
                client_flag=pymysql.constants.CLIENT.FOUND_ROWS,
            )
            proxy.idle.put(stack.enter_context(session))
        proxy.version = session.server_version.encode()
        yield url.set(port=stack.enter_context(serving(proxy)))
