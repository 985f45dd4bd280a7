"""Names statements so that equal ones meet across runs.

Patterns read them, and not sqlglot: a text that was cut short needs a name too, and stored
baselines hold these names.
"""

import re
from functools import lru_cache

_QUOTES = re.compile(r'[`"]')
_ASSIGNMENTS = re.compile(r" SET .*?(?= WHERE |$)| ON (?:DUPLICATE|CONFLICT) .*")
_FILTERED = re.compile(
    r"\b(\w+) ?(?:(?:[<>!]?=|[<>]|(?:NOT )?LIKE) ?\?|(?:NOT )?IN \(\.\.\.\))"
    r"|\? = [\w.]*?(\w+)\b(?!\.)"
)


@lru_cache(maxsize=4096)
def fingerprint(name: str, text: str) -> str:
    """Such as "SELECT ports by device_id, 9 joins".

    It leaves out what shifts for no reason: aliases, the order of joins and filters, whether
    a filter has one value or a list, and the columns that are read or written.
    """
    text = _ASSIGNMENTS.sub("", _QUOTES.sub("", text))
    columns = sorted({left or right for left, right in _FILTERED.findall(text)})
    joins = text.count(" JOIN ")
    filtered = f" by {' '.join(columns)}" if columns else ""
    return name + filtered + (f", {joins} join{'s' * (joins > 1)}" if joins else "")
