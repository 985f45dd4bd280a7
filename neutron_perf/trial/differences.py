"""Says how two servers' answers, tables and journals differ."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

ABSENT = "(absent)"
# Lists whose order means something. That of the others follows the database's plan.
ORDERED = ("dns_nameservers", "fixed_ips", "states", "binding_levels", "status when repeated")


class Difference(NamedTuple):
    path: str
    stock: Any
    changed: Any

    def __str__(self) -> str:
        return f"{self.path}: stock {self.stock!r:.300}, changed {self.changed!r:.300}"


def differences(stock: Any, changed: Any, path: str = "") -> Iterator[Difference]:
    if isinstance(stock, list) and isinstance(changed, list):
        stock, changed = dict(enumerate(stock)), dict(enumerate(changed))
    if isinstance(stock, dict) and isinstance(changed, dict):
        for key in stock | changed:
            yield from differences(
                stock.get(key, ABSENT), changed.get(key, ABSENT), f"{path}/{key}"
            )
    # To Python, 1 is True. To a client that reads the answer, it is not.
    elif stock != changed or (path.startswith("/answer") and type(stock) is not type(changed)):
        yield Difference(path, stock, changed)


def whatever_the_order(seen: dict[str, Any], *, is_sorted: bool) -> dict[str, Any]:
    """`is_sorted` says that the request asked for the answer's list in an order."""
    answer = unordered(seen["answer"])
    if is_sorted and isinstance(answer, dict):
        answer = {key: unordered(items) for key, items in seen["answer"].items()}
    rest = {key: value for key, value in seen.items() if key not in ("answer", "journal")}
    journal = stories([unordered(entry) for entry in seen["journal"]])
    return {"status": seen["status"], "answer": answer} | rest | {"journal": journal}


def unordered(value: Any, key: str = "") -> Any:
    """A list is sorted if it is the value of a key. The others are tuples, such as entries."""
    if isinstance(value, dict):
        return {name: unordered(item, name) for name, item in value.items()}
    if isinstance(value, list):
        items = [unordered(item) for item in value]
        return sorted(items, key=_place) if key and key not in ORDERED else items
    return value


def _place(item: Any) -> tuple[str, str]:
    return str(isinstance(item, dict) and item.get("id")), json.dumps(item, sort_keys=True)


def stories(journal: list[Any]) -> dict[str, list[Any]]:
    """The entries about each resource, in their order. Resources may take turns in any way."""
    found = defaultdict(list)
    for entry in journal:
        for single in _one_resource_each(entry):
            found[_subject(single)].append(single)
    found["other casts"].sort(key=json.dumps)
    return dict(found)


def _one_resource_each(entry: list[Any]) -> list[list[Any]]:
    if entry[:2] != ["cast", "push"]:
        return [entry]
    *head, arguments = entry
    return [[*head, arguments | {"resource_list": [one]}] for one in arguments["resource_list"]]


def _subject(entry: list[Any]) -> str:
    match entry:
        case ["nova", _, {"tag": port}]:
            return f"nova {port}"  # Nova gets these in batches, apart from all else.
        case ["driver", _, {"current": {"id": id}}] | ["cast", *_, {"port": {"id": id}}]:
            return str(id)
        case ["cast", *_, {"payload": {"port": {"id": id}}}]:
            return str(id)
        case ["cast", *_, {"resource_list": [{"versioned_object.data": {"id": id}}]}]:
            return str(id)
        case ["cast", *_]:
            return "other casts"
        case [_, _, {"metadata": {"port": {"id": id}}}] | [_, _, {"resource_id": id}]:
            return str(id)
    return "others"
