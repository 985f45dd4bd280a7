"""Encodes a span's tags with one string formatting, and each long text only once.

Spans come in few shapes (the names and types of their tags), and their statements and
stacks are long but seldom new.
"""

from collections.abc import Callable
from typing import Any

from neutron_perf.traces.compact import Common
from neutron_perf.traces.model import Tags

MAX_BYTES = 2 * 2**20
MAX_COMMON_BYTES = 6 * 2**20
MAX_SHAPES = 256
ENTRY_OVERHEAD_BYTES = 100

Convert = Callable[[Any], bytes]
# For a tag's name and type: a template with one placeholder, and what turns the value
# into that placeholder's argument, if anything has to.
Layout = Callable[[str, type], tuple[bytes, Convert | None]]


class TextCache(dict[Any, bytes]):
    """Encoded texts, forgotten all at once when they outgrow their limit."""

    def __init__(self, encode: Convert, max_bytes: int = MAX_BYTES) -> None:
        self._max_bytes = max_bytes
        self._encode = encode
        self._bytes = 0

    def __missing__(self, text: Any) -> bytes:
        if self._bytes > self._max_bytes:
            self.clear()
            self._bytes = 0
        encoded = self[text] = self._encode(text)
        self._bytes += len(encoded) + ENTRY_OVERHEAD_BYTES
        return encoded


def tag_encoder(layout: Layout, separator: bytes) -> Callable[[Tags], bytes]:
    shapes: dict[tuple[object, ...], tuple[bytes, list[tuple[int, Convert]]]] = {}

    def encode(tags: Tags) -> bytes:
        values: list[Any] = list(tags.values())
        shape = (*tags, *map(type, values))
        plan = shapes.get(shape)
        if plan is None:
            if len(shapes) >= MAX_SHAPES:
                shapes.clear()
            parts = [layout(key, type(value)) for key, value in tags.items()]
            plan = shapes[shape] = (
                separator.join(template for template, _ in parts),
                [(index, convert) for index, (_, convert) in enumerate(parts) if convert],
            )
        template, conversions = plan
        for index, convert in conversions:
            values[index] = convert(values[index])
        return template % tuple(values)

    return encode


def common_encoder(encode: Callable[[Tags], bytes], separator: bytes) -> Convert:
    """Gives a Common's tags, ready for a span's own tags to follow."""

    def followable(common: Common) -> bytes:
        encoded = encode(common.tags)
        return encoded and encoded + separator

    return TextCache(followable, MAX_COMMON_BYTES).__getitem__


def literal(text: bytes) -> bytes:
    """Text that is to stand unchanged in a template."""
    return text.replace(b"%", b"%%")
