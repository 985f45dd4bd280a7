"""Keeps a trace within Grafana Tempo's default limits, in a way that loses nothing.

Tempo cuts an attribute at 2,048 bytes, and discards the rest of a trace after 5 MB.
"""

from collections.abc import Iterable, Iterator

from neutron_perf.traces.model import Span, Tags, Trace

MAX_ATTRIBUTE_BYTES = 2048
# A longer text goes on in the attributes KEY_part2, KEY_part3 and so on.
PART = "_part"
# The id of an earlier span. Its text attributes are this span's too.
TEXTS_OF = "neutron_perf.texts_of"


def split(key: str, text: str) -> Iterator[tuple[str, str]]:
    rest, number = text.encode(errors="replace"), 1
    while rest or number == 1:
        piece = rest[:MAX_ATTRIBUTE_BYTES].decode(errors="ignore")
        yield (key if number == 1 else f"{key}{PART}{number}"), piece
        rest, number = rest[len(piece.encode()) :], number + 1


class SharedTexts:
    """Replaces a span's texts by a reference, where an earlier span had the very same."""

    def __init__(self) -> None:
        self._first: dict[tuple[object, ...], str] = {}

    def tags_of(self, span_id: str, tags: Tags) -> Tags:
        texts = tuple(item for item in tags.items() if type(item[1]) is str)
        first = self._first.setdefault(texts, span_id)
        if first == span_id or len(texts) < 2:
            return tags
        return {key: value for key, value in tags.items() if type(value) is not str} | {
            TEXTS_OF: first
        }


def is_abridged(spans: Iterable[Span]) -> bool:
    """Whether restore() has work to do. This is the quicker by far."""
    keys: set[str] = set().union(*[span.tags for span in spans])
    return TEXTS_OF in keys or any(key.endswith(f"{PART}2") for key in keys)


def restore(trace: Trace) -> None:
    """Undoes both, in a trace that has all its spans. Other traces stay as they are."""
    _join_parts(trace.spans)
    borrowers = [span for span in trace.spans if TEXTS_OF in span.tags]
    by_id = {span.span_id: span for span in trace.spans} if borrowers else {}
    for span in borrowers:
        lender = by_id.get(str(span.tags[TEXTS_OF]))
        if lender is not None and TEXTS_OF not in lender.tags:
            del span.tags[TEXTS_OF]
            span.tags |= {key: value for key, value in lender.tags.items() if type(value) is str}


def _join_parts(spans: Iterable[Span]) -> None:
    whole: dict[str, str] = {}
    for span in spans:
        tags = span.tags
        for second in [key for key in tags if key.endswith(f"{PART}2")]:
            key = second.removesuffix(f"{PART}2")
            parts = [tags.get(key, "")]
            while (name := f"{key}{PART}{len(parts) + 1}") in tags:
                parts.append(tags.pop(name))
            text = "".join(map(str, parts))
            tags[key] = whole.setdefault(text, text)
