"""Writes a dump's statements again, in forms that can reach only their own table.

The lab's account may be the server's root, so no statement of a dump is run as it stands.
Patterns read them, and not sqlglot, which is far too slow for gigabytes and takes only text.
"""

import re
from collections.abc import Container
from itertools import accumulate

from neutron_perf.lab.data.dump_file import Statement

# In some others, such as GBK, the server and these patterns would disagree on where a string ends.
CHARSETS = ("utf8", "utf8mb3", "utf8mb4", "latin1", "ascii", "binary")

# The closing quote is optional, so that a missing one costs no second scan.
_STRING = rb"'[^'\\]*(?:\\.[^'\\]*)*'?"
_STRINGS = re.compile(_STRING, re.DOTALL)
_QUOTED = re.compile(_STRING + rb"|`[^`]*`?", re.DOTALL)
_VALUES = re.compile(rb"(\([\w`,\s]+\)\s*)?VALUES\s*", re.IGNORECASE)
_LITERAL = re.compile(rb"|NULL|_binary|b0|0x[\da-fA-F]*|-?\d+(\.\d+)?(e[-+]?\d+)?")
# No dot, which would name another database, and nothing that starts a comment or a query.
_DEFINITION_WORD = re.compile(rb"-?\d+(\.\d+)?|(?!(select|like)$)\w+|[?(),=<>+]")
_BEFORE_BRACKET = re.compile(
    rb"[(,]|(tiny|small|medium|big)?int|(var)?(char|binary)|enum|set|bit|decimal|float|double"
    rb"|(date)?time|(current_)?timestamp|key|check|in|and|or|json_valid|default|as"
    rb"|now|cur(date|time)|(utc|unix)_timestamp|uuid(_to_bin)?|json_(array|object)|lower|upper"
)
_KEY_PREFIX = re.compile(rb" key (\? )?\( (\? (\( \d+ \) )?(desc )?, )*\? \( \d+ \)$")
# MySQL 8 runs these three comments, and MariaDB skips them. The fourth is MariaDB's own form.
_ATTRIBUTES = re.compile(
    rb"/\*(!80023 INVISIBLE|!80016 NOT ENFORCED|!80000 INVISIBLE|M!100600 IGNORED) \*/"
)
_INVISIBLE_KEY = re.compile(rb"/\*!80000 INVISIBLE \*/(?=,?\n)")


class Refused(Exception):
    """Its text ends the sentence "the statement ..."."""


def rewritten(statement: Statement, collations: Container[str]) -> bytes:
    """`collations` are those that the server knows."""
    if statement.charset not in CHARSETS:
        raise Refused(f"is in {statement.charset}; dump with --default-character-set=utf8mb4")
    if not statement.table or statement.rest.startswith(b"."):
        raise Refused("names another database, or a table that Neutron would not make")
    if statement.verb == "ALTER":
        raise Refused("alters a table, which mysqldump does not write")
    name = statement.table.encode()
    if statement.verb == "CREATE":
        return b"CREATE TABLE `%b` %b" % (name, _definition(statement.rest, collations))
    _require_literals(statement.rest)
    return b"INSERT INTO `%b` %b" % (name, statement.rest)


def _require_literals(rest: bytes) -> None:
    if values := _VALUES.match(rest):
        masked = _STRINGS.sub(b"0", rest[values.end() :])
        words = set(re.split(rb"[(),\s]+", masked))
        if masked.endswith(b")") and all(map(_LITERAL.fullmatch, words)):
            return
    raise Refused("holds something other than plain values")


def _definition(rest: bytes, collations: Container[str]) -> bytes:
    """Of the table's options only the character set stays: others can name files and hosts."""
    columns, _, options = rest.rpartition(b"\n)")
    # MySQL 8 and MariaDB each have collations that the other lacks.
    columns, options = (
        re.sub(
            rb"COLLATE[ =](\w+)",
            lambda found: found[0] if found[1].decode() in collations else b"",
            text + b"\n)",
        )
        for text in (columns, options)
    )
    columns = _INVISIBLE_KEY.sub(rb"\g<0> /*M!100600 IGNORED */", columns)
    masked = _ATTRIBUTES.sub(b" ", _QUOTED.sub(b" ? ", columns)).lower()
    words = re.findall(rb"-?\d+\.\d+\b|-?\w+|\S", masked)
    depths = list(accumulate((word == b"(") - (word == b")") for word in words))
    if not (
        depths[-1] == 0 < min(depths[:-1], default=0)
        and all(map(_DEFINITION_WORD.fullmatch, words))
        and all(_may_open(words, at) for at in range(1, len(words)) if words[at] == b"(")
    ):
        raise Refused("defines a table with more than columns, keys and checks")
    kept = re.findall(rb"(?:CHARSET|COLLATE)=\w+", _QUOTED.sub(b"", options))
    return b" ".join([columns, b"ENGINE=InnoDB", *kept])


def _may_open(words: list[bytes], bracket: int) -> bool:
    """False for the call of a function, such as LOAD_FILE, even by a quoted name."""
    if words[bracket - 1] == b"?":
        return words[bracket - 2] in (b"key", b"references") or _is_key_prefix(words, bracket)
    return bool(_BEFORE_BRACKET.fullmatch(words[bracket - 1]))


def _is_key_prefix(words: list[bytes], bracket: int) -> bool:
    """As in KEY `k` (`a`, `b`(10)). Anywhere else, the same words call a function."""
    return bool(_KEY_PREFIX.search(b" ".join(words[max(bracket - 200, 0) : bracket + 3])))
