"""The one error type that the command turns into a line and an exit status."""


class UserError(Exception):
    """Bad input or environment. The message names the cause and, if known, the fix."""

    exit_status = 2
