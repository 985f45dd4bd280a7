"""The HTTP headers by which a client asks for a trace and learns of it."""

from typing import Final

TRACE_REQUEST: Final = "X-Neutron-Perf"
TRACE_REQUEST_VALUE: Final = "trace"
TRACE_ID: Final = "X-Neutron-Perf-Trace-Id"
# total;dur=MS, cpu;dur=MS, sql;dur=MS, statements;desc=N, rows;desc=N, objects;desc=N
# and, where the database counts its work, examined;desc=N
SERVER_TIMING: Final = "Server-Timing"
