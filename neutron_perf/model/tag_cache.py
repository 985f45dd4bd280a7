"""Encodes each repeated tag once. Statements and stacks are long and seldom new."""

from collections.abc import Callable, Iterator

from neutron_perf.model.trace import Tags, TagValue

MAX_BYTES = 2 * 2**20
ENTRY_OVERHEAD_BYTES = 200
# Larger numbers are mostly times, which would only push the long strings out.
MAX_CACHED_INTEGER = 255

# The type is part of the key because True == 1 == 1.0.
_Key = tuple[str, TagValue, type]


class TagCache(dict[_Key, bytes]):
    """Encoded tags, forgotten all at once when they outgrow MAX_BYTES."""

    def __init__(
        self,
        encode: Callable[[str, TagValue], bytes],
        integer_encoder: Callable[[str], Callable[[int], bytes]],
    ) -> None:
        self._encode = encode
        self._integer_encoder = integer_encoder
        self._integer_encoders: dict[str, Callable[[int], bytes]] = {}
        self._bytes = 0

    def encoded(self, tags: Tags) -> Iterator[bytes]:
        values = tags.values()
        return map(self.__getitem__, zip(tags, values, map(type, values)))  # noqa: B905

    def __missing__(self, entry: _Key) -> bytes:
        key, value, _ = entry
        if type(value) is int:
            encoder = self._integer_encoders.get(key)
            if encoder is None:
                self._make_room(len(key))
                encoder = self._integer_encoders[key] = self._integer_encoder(key)
            encoded = encoder(value)
            if value > MAX_CACHED_INTEGER:
                return encoded
        else:
            encoded = self._encode(key, value)
        self._make_room(len(encoded))
        self[entry] = encoded
        return encoded

    def _make_room(self, size: int) -> None:
        if self._bytes > MAX_BYTES:
            self.clear()
            self._integer_encoders.clear()
            self._bytes = 0
        self._bytes += size + ENTRY_OVERHEAD_BYTES
