"""Runs the same requests without and with a change, and judges it. See docs/how-to/try.md."""
