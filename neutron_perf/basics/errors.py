"""The one error type that the command turns into a line and an exit status."""


class UserError(Exception):
    """Bad input or environment. The message names the cause and, if known, the fix."""

    exit_status = 2


def printable(text: object) -> str:
    """One line that a terminal or log shows as it is: control characters become \\x1b, \\n."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))
