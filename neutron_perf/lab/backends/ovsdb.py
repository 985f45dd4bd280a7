"""Transactions on the lab's OVSDB servers. The ovs library's parser is too slow for a fill."""

import contextlib
import json
import socket
from pathlib import Path
from typing import Any, NamedTuple

from neutron_perf.basics.errors import UserError

ANSWER_SECONDS = 600

Operation = dict[str, Any]


class Ovsdb(NamedTuple):
    name: str  # of its schema
    socket: Path

    def tables(self) -> list[str]:
        return list(self._call("get_schema")["tables"])

    def select(self, table: str, *columns: str) -> list[dict[str, Any]]:
        [answer] = self.transact([select(table, *columns)])
        return list(answer["rows"])

    def transact(self, operations: list[Operation]) -> list[dict[str, Any]]:
        answers = self._call("transact", *operations)
        if failed := next((each for each in answers if each and "error" in each), None):
            reason = f"{failed['error']}: {failed.get('details', '')[:300]}"
            raise UserError(f"the lab's {self.name} database refused a change: {reason}")
        return list(answers)

    def _call(self, method: str, *parameters: object) -> Any:
        request = {"method": method, "params": [self.name, *parameters], "id": 0}
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(ANSWER_SECONDS)
                connection.connect(str(self.socket))
                connection.sendall(json.dumps(request).encode())
                return _receive(connection)["result"]
        except OSError as error:
            raise UserError(f"the lab's {self.name} database did not answer: {error}") from None


def select(table: str, *columns: str) -> Operation:
    chosen = {"columns": columns} if columns else {}
    return {"op": "select", "table": table, "where": [], **chosen}


def on_row(verb: str, table: str, uuid: str, **more: object) -> Operation:
    return {"op": verb, "table": table, "where": [["_uuid", "==", ["uuid", uuid]]], **more}


def _receive(connection: socket.socket) -> Any:
    """Nothing marks a message's end but its last brace."""
    data = bytearray()
    while chunk := connection.recv(2**20):
        data += chunk
        if data.endswith(b"}"):
            with contextlib.suppress(ValueError):
                return json.loads(data)
    raise ConnectionError("it closed the connection")
