"""What the plugin and the agent extensions offer to code that runs beside them."""

from contextlib import AbstractContextManager

from neutron_perf.recording import blocks


class BlockTracing:
    def trace(self, name: str, traceparent: str | None = None) -> AbstractContextManager[str]:
        """Trace a block, as a new trace or beneath a W3C traceparent. Yields the trace id."""
        return blocks.trace_block(name, traceparent)

    def traceparent(self) -> str | None:
        """The current span, for carrying a trace across a queue of one's own."""
        return blocks.current_traceparent()
