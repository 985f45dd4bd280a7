"""What a check has to say."""

from typing import Literal, NamedTuple


class Note(NamedTuple):
    """A problem keeps traces from arriving or is unsafe. Neither text may hold a secret."""

    level: Literal["ok", "warning", "problem"]
    subject: str
    message: str
    fix: str = ""
