"""The kinds of flag that a plan's field can be. Commas or spaces part a list."""

import argparse
import contextlib
import re
from collections.abc import Callable, Collection
from dataclasses import field
from typing import Any

MAX_SIZES = 64


def whole_number(lowest: int, highest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        with contextlib.suppress(ValueError):
            if lowest <= int(text) <= highest:
                return int(text)
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from {lowest} to {highest}")

    return parse


def whole(lowest: int, highest: int, metavar: str = "N") -> dict[str, Any]:
    """Keywords for add_argument."""
    return {"type": whole_number(lowest, highest), "metavar": metavar}


def fraction(highest: int, unit: str = "") -> Callable[[str], float]:
    def parse(text: str) -> float:
        with contextlib.suppress(ValueError):
            if 0 <= (value := float(text.removesuffix(unit))) <= highest:
                return value
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to {highest}")

    return parse


def number(lowest: int, highest: int, meaning: str, default: int | None = None) -> Any:
    return flag(whole_number(lowest, highest), "N", meaning, default)


def amount(highest: int, unit: str, metavar: str, meaning: str, default: str | None = None) -> Any:
    """A number that may have a fraction, and its unit after it."""
    return flag(fraction(highest, unit), metavar, meaning, default)


def numbers(highest: int, meaning: str, default: str | None = None, name: str = "") -> Any:
    """Rising, and each once."""

    def parse(text: str) -> list[int]:
        for word in _words(text):
            if re.fullmatch(r"0\d\d", word):
                raise argparse.ArgumentTypeError(
                    f"commas part the sizes; write 1,{word} as 1{word}"
                )
        found = sorted(set(map(whole_number(1, highest), _words(text))))
        if len(found) > MAX_SIZES:
            raise argparse.ArgumentTypeError(f"at most {MAX_SIZES} sizes, not {len(found)}")
        return found

    return flag(parse, "N,N", f"{meaning}, up to {highest}", default, name)


def some_of(known: Collection[str], otherwise: str = "all", name: str = "") -> Any:
    """In the order of `known`, or None if the flag is not given."""

    def parse(text: str) -> list[str]:
        given = _words(text.lower().replace("_", "-"))
        for word in given:
            if word not in known:
                raise argparse.ArgumentTypeError(f"{word!r} is not one of {', '.join(known)}")
        return [word for word in known if word in given]

    return flag(parse, "A,B", f"some of {', '.join(known)} (default: {otherwise})", None, name)


def names(meaning: str) -> Any:
    """For those that only a running Neutron knows. None if the flag is not given."""

    def parse(text: str) -> list[str]:
        return list(dict.fromkeys(_words(text.lower().replace("_", "-"))))

    return flag(parse, "A,B", meaning, None)


def flag(
    parse: Callable[[str], object], metavar: str, meaning: str, default: object, name: str = ""
) -> Any:
    """The flag has the field's name, unless it is given another."""
    meaning += "" if default is None else f" (default: {default})"
    keywords = {"type": parse, "metavar": metavar, "help": meaning, "default": default}
    return field(metadata={"name": name, "keywords": keywords})


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split() or [text]
