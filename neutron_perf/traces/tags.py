"""Names of the tags that spans and processes carry. docs/reference/traces.md explains them."""

import re
from typing import Final

# Process tags.
FORMAT: Final = "neutron_perf.format"
FORMAT_VERSION: Final = 1
PID: Final = "process.pid"
HOST: Final = "host.name"
NEUTRON_VERSION: Final = "service.version"  # of the installed release: see neutron_code.py
# How many of Neutron's source files differ from that release's. Absent if that cannot be told.
CHANGED_FILES: Final = "neutron_perf.changed_files"
# If Neutron ran from a git checkout: its commit, and whether its source differed from that.
NEUTRON_COMMIT: Final = "vcs.ref.head.revision"
UNCOMMITTED: Final = "neutron_perf.uncommitted"
CONCURRENCY: Final = "neutron_perf.concurrency"  # "threads" or "eventlet"
# True if its counts include EXTRA_STATEMENTS. Without it, each executemany counted as one.
COUNTS_EXECUTEMANY: Final = "neutron_perf.counts_executemany"
# The tracer that recorded it, if not ours. Its spans have no stacks, rows, objects or CPU time.
SOURCE: Final = "neutron_perf.source"

# On every span. Costs cover the span and its descendants in one thread of control.
STATEMENTS: Final = "neutron_perf.statements"
ROWS: Final = "neutron_perf.rows"
OBJECTS: Final = "neutron_perf.objects"
CPU_US: Final = "neutron_perf.cpu_us"
LAYER: Final = "neutron_perf.layer"
THREAD_ID: Final = "thread.id"  # threading.get_ident(); under eventlet, the greenlet's

# What the database did to answer, by its own count. A span has at most one of the two. They are
# totals, as above, in a trace that was asked for. In any other, only slow statements have them.
ROWS_EXAMINED: Final = "neutron_perf.rows_examined"
SQLITE_STEPS: Final = "neutron_perf.sqlite_steps"  # of its virtual machine
# On a thread's first span: rows examined are left out, since a proxy shares the sessions.
SHARED_SESSIONS: Final = "neutron_perf.shared_sessions"

SPAN_KIND: Final = "span.kind"  # server, client, producer or consumer
ERROR: Final = "error"
ERROR_TYPE: Final = "error.type"  # the exception's class, never its text
ERROR_STACK: Final = "neutron_perf.error_stack"  # on a retry: where the error arose, as in STACK

# A span that stands for several calls starts with the first and lasts for their sum.
CALLS: Final = "neutron_perf.calls"
# The Neutron frames that issued a statement or made a call: see frames.py.
STACK: Final = "neutron_perf.stack"
# The frames of STACK that are inside a `for`: "INDEX:LINE,...", with 0 the innermost.
LOOPS: Final = "neutron_perf.loops"
# Its STACK was not walked, but is that of a repeat nearby, beneath the same calls.
STACK_INFERRED: Final = "neutron_perf.stack_inferred"
# Where the function that the span covers is defined.
CODE_FILE: Final = "code.file.path"
CODE_LINE: Final = "code.line.number"
CODE_FUNCTION: Final = "code.function.name"
# How many resources a request or plugin call returned, or distinct results a statement.
ITEMS: Final = "neutron_perf.items"
# How many resources a request or RPC message named: the length of its longest list.
ITEMS_IN: Final = "neutron_perf.items_in"

# Parts of a span's own time, outside its children, in which its code could not run.
OWN_GC_US: Final = "neutron_perf.own_gc_us"  # garbage collections of 1 ms or more in this thread
OWN_GIL_US: Final = "neutron_perf.own_gil_us"  # waiting for the GIL: an estimate
# The same two, within a statement's LOAD_US.
LOAD_GC_US: Final = "neutron_perf.load_gc_us"
LOAD_GIL_US: Final = "neutron_perf.load_gil_us"
# The thread's CPU time within OWN_GC_US and LOAD_GC_US, which are by the clock. The rest of those
# is a wait for a core or the GIL. Older traces lack these.
OWN_GC_CPU_US: Final = "neutron_perf.own_gc_cpu_us"
LOAD_GC_CPU_US: Final = "neutron_perf.load_gc_cpu_us"
# Where a call was in its own time, in the form of STACK_SAMPLES.
OWN_SAMPLES: Final = "neutron_perf.own_samples"

# On the first span of each thread of control.
ENTRY: Final = "neutron_perf.entry"
# For so long from its start, only what repeated, was slow or was large got a stack and details.
BRIEF_US: Final = "neutron_perf.brief_us"
PARTIAL: Final = "neutron_perf.partial"  # still running when it was exported
CUT: Final = "neutron_perf.cut"  # on any span: the store that it was read from lacked a part
GC_US: Final = "neutron_perf.gc_us"  # garbage-collection pauses in this thread, by the clock
GC_CPU_US: Final = "neutron_perf.gc_cpu_us"  # the thread's CPU time in them
LOGGING_CPU_US: Final = "neutron_perf.logging_cpu_us"  # its CPU time in log calls
# The probes that were off at any time during it, sorted and comma-separated: see probes_off.py.
PROBES_OFF: Final = "neutron_perf.probes_off"
REQUEST_ID: Final = "openstack.request_id"
GLOBAL_REQUEST_ID: Final = "openstack.global_request_id"
PROJECT_ID: Final = "openstack.project_id"
RESOURCE_ID: Final = "openstack.resource_id"

# On the first span of a request, RPC handler or task.
REASON: Final = "neutron_perf.reason"  # why it was traced: a value of Reason
SAMPLE_RATE: Final = "neutron_perf.sample_rate"  # the option's value at that time
USUAL_US: Final = "neutron_perf.usual_us"  # of a slow one: its operation's usual time
EARLIER_CALLS: Final = "neutron_perf.earlier_calls"  # of its operation, in its worker
# After a wait in the queue: the operation that its worker ran most in that time, and how much.
QUEUE_HOLDER: Final = "neutron_perf.queue_holder"
QUEUE_HOLDER_US: Final = "neutron_perf.queue_holder_us"
QUEUE_HOLDER_CALLS: Final = "neutron_perf.queue_holder_calls"
# Of a program's start: its age and CPU time when we were loaded, and the plugins that it had then.
UNSEEN_US: Final = "neutron_perf.unseen_us"
UNSEEN_CPU_US: Final = "neutron_perf.unseen_cpu_us"
UNSEEN_PLUGINS: Final = "neutron_perf.unseen_plugins"
# Only in stored traces. It was not traced, so this span has totals and no children.
COUNTS_ONLY: Final = "neutron_perf.counts_only"
SQL_US: Final = "neutron_perf.sql_us"  # with COUNTS_ONLY: the time in the database

# On the first span of work that outlasted partial_after_seconds.
STACK_SAMPLES: Final = "neutron_perf.stack_samples"  # where it was: see frames.py
WAITING_IN: Final = "neutron_perf.waiting_in"  # the last sample's innermost frame, of any package
RUNNING_STATEMENT: Final = "neutron_perf.running_statement"  # the SQL it was waiting for, if any
# The OVSDB command that another thread was running for it, if any, and then that one's STACK.
RUNNING_COMMAND: Final = "neutron_perf.running_command"

# On the first span of work during which the worker's memory jumped.
MEMORY_GROWTH: Final = "neutron_perf.memory_growth"  # bytes
MEMORY_STACK: Final = "neutron_perf.memory_stack"  # where it grew most, in the form of STACK
MEMORY_SPAN: Final = "neutron_perf.memory_span"  # the id of the span that was open then

HTTP_METHOD: Final = "http.request.method"
HTTP_ROUTE: Final = "http.route"
HTTP_STATUS: Final = "http.response.status_code"
HTTP_RESPONSE_SIZE: Final = "http.response.body.size"
QUERY_KEYS: Final = "neutron_perf.query_keys"  # sorted names, comma-separated
SERVER_ADDRESS: Final = "server.address"
PROGRAM: Final = "process.executable.name"  # of an external command; never its arguments

RPC_SYSTEM: Final = "rpc.system"
RPC_METHOD: Final = "rpc.method"
RPC_TOPIC: Final = "messaging.destination.name"
RPC_TIMEOUT_S: Final = "neutron_perf.rpc_timeout_s"  # on calls and their handlers
QUEUE_WAIT_US: Final = "neutron_perf.queue_wait_us"  # from sending to handling
WAITS_US: Final = "neutron_perf.waits_us"  # the counters' split, such as "database=900,rpc=20"

DB_SYSTEM: Final = "db.system.name"
DB_STATEMENT: Final = "db.query.text"  # no values; an IN list reads "(...)"
DB_OPERATION: Final = "db.operation.name"
DB_TABLE: Final = "db.collection.name"
# Galera's: two on a COMMIT, and one on a thread's first span.
COMMIT_CONFLICT: Final = "neutron_perf.commit_conflict"
FLOW_CONTROL_US: Final = "neutron_perf.flow_control_us"
FAILOVER: Final = "neutron_perf.failover"
DB_PLAN: Final = "neutron_perf.plan"
FILTERS: Final = "neutron_perf.filters"  # where its conditions were built: see examined.py
# Of its calls, folded ones included: those that the driver made of an executemany, past the first.
EXTRA_STATEMENTS: Final = "neutron_perf.extra_statements"
# With DB_PLAN: the rows that it changed, and how many values it was given.
CHANGED: Final = "neutron_perf.rows_changed"
VALUES: Final = "neutron_perf.value_count"
LAZY_LOAD: Final = "neutron_perf.lazy_load"
RELATIONSHIP: Final = "neutron_perf.relationship"  # such as "Port.fixed_ips"
# Declarations, in the form of declared.py. The relationships that led to a statement, or the
# policy rules that led to a plugin call, outermost first...
LOADED_BY: Final = "neutron_perf.loaded_by"
# ...and the joins and query hooks of a multiplied, wide, slow or wasteful statement.
PARTS: Final = "neutron_perf.parts"
# Estimated from a few rows of a large, wide result: the bytes in a row, and in its widest values.
ROW_BYTES: Final = "neutron_perf.row_bytes"
WIDEST_COLUMNS: Final = "neutron_perf.widest_columns"  # "ports.name=200,ports.id=36"
# On a flushed write, whose STACK is that of the change: the stack that set off the flush.
FLUSH_STACK: Final = "neutron_perf.flush_stack"
FLUSH_LOOPS: Final = "neutron_perf.flush_loops"  # its LOOPS
FIELDS: Final = "neutron_perf.fields"  # how many a plugin call was asked for
# In such a call: the keys that an extender adds, or an eager load's attribute, if none is needed.
LEFT_OUT: Final = "neutron_perf.left_out"
LONGEST_LIST: Final = "neutron_perf.longest_list"  # within a resource that a plugin call returned
# Building objects from rows, after the span's end and outside its duration.
LOAD_US: Final = "neutron_perf.load_us"
ENTITIES: Final = "neutron_perf.entities"  # objects by class: "Port=20,PortBinding=20"
# Calls that repeat an earlier read with equal parameters and no write between.
DUPLICATES: Final = "neutron_perf.duplicates"
# With follow_use, on a query or a plugin's getter: the attributes or keys that were read of its
# results, such as "fixed_ips,fixed_ips.subnet_id". ALL_USED is among them if that may be all.
USED: Final = "neutron_perf.used"
ALL_USED: Final = "*"
MAYBE_USED: Final = "neutron_perf.maybe_used"  # from which a field that was read may be worked out
LOADED_BEFORE: Final = "neutron_perf.loaded_before"  # the span that loaded the same objects
SAME_TRANSACTION: Final = "neutron_perf.same_transaction"  # as that span

# In a large trace, a heavy repeated call keeps its span and exact totals, but its
# statements become one child span that is marked FOLDED...
FOLDED: Final = "neutron_perf.folded"
# ...and each is also credited to the first span with its text and stack. A total by
# statement skips FOLDED spans and adds these instead.
FOLDED_CALLS: Final = "neutron_perf.folded_calls"
FOLDED_US: Final = "neutron_perf.folded_us"
FOLDED_LOAD_US: Final = "neutron_perf.folded_load_us"
FOLDED_ROWS: Final = "neutron_perf.folded_rows"
FOLDED_OBJECTS: Final = "neutron_perf.folded_objects"
FOLDED_EXAMINED: Final = "neutron_perf.folded_examined"

EVENT: Final = "neutron_perf.event"  # on a callback: "port.after_update"
# The id, in OSProfiler's form, of a parent that OSProfiler recorded elsewhere.
OSPROFILER_PARENT: Final = "osprofiler.parent_id"

DB_NAMESPACE: Final = "db.namespace"  # an OVSDB schema, such as OVN_Northbound
OVSDB_COMMANDS: Final = "neutron_perf.commands"  # "AddLSwitchPortCommand=1,PgAddPortCommand=2"
OVSDB_WAIT_US: Final = "neutron_perf.ovsdb_wait_us"  # for the connection's one thread
OVSDB_TABLE: Final = "neutron_perf.ovsdb_table"  # of a scan, or the row that an event is about
OVSDB_RETRIES: Final = "neutron_perf.ovsdb_retries"  # how often its commands had to run again
# Totals, like STATEMENTS. Only the first span has a 0, and only if its process uses OVSDB.
COMMANDS_RUN: Final = "neutron_perf.ovsdb_commands"
IDL_ROWS: Final = "neutron_perf.idl_rows"  # looked through, in the process's copy of the database
OVSDB_COUNTS: Final = {"ovsdb_commands": COMMANDS_RUN, "idl_rows": IDL_ROWS}  # by their names
SCAN_US: Final = "neutron_perf.scan_us"  # of a scan: the part of its parent's time that it took

PORT_ID: Final = "neutron_perf.port_id"
PORT_EVENT: Final = "neutron_perf.port_event"  # comma-separated; it happened at the span's start


class Reason:
    """The values of REASON."""

    ASKED: Final = "asked"  # by the header, or by code that traces a block
    SIGNED: Final = "signed"  # by OSProfiler
    SAMPLED: Final = "sampled"
    CALLER: Final = "caller"  # a message from a process that was tracing
    # The rest were neither asked for nor sampled.
    SLOW: Final = "slow"  # it reached keep_slower_than_ms, or was far above its usual time
    AUTO: Final = "auto"  # it was costly, and auto_traces_per_minute is set
    OVERDUE: Final = "overdue"  # still running after partial_after_seconds
    MEMORY: Final = "memory"  # the worker's memory jumped
    START_UP: Final = "start-up"  # a program or one of its workers started


class PortEvent:
    """The values of PORT_EVENT that a port's timeline is made of."""

    CREATED: Final = "created"
    BOUND: Final = "bound"
    DETAILS_FETCHED: Final = "details_fetched"
    L2_LIFTED: Final = "l2_lifted"
    DHCP_LIFTED: Final = "dhcp_lifted"
    ACTIVE: Final = "active"
    NOVA_NOTIFIED: Final = "nova_notified"


class Layer:
    """Values of LAYER, each with an example of its spans' names."""

    API: Final = "api"  # PUT /v2.0/trunks/{id}/add_subports
    RPC_HANDLER: Final = "rpc-handler"  # rpc update_subport_bindings
    RPC_CLIENT: Final = "rpc-client"  # call get_device_details; also cast and fanout
    RPC_QUEUE: Final = "rpc-queue"  # queue update_subport_bindings
    PLUGIN: Final = "plugin"  # Ml2Plugin.update_port
    DRIVER: Final = "driver"  # openvswitch.bind_port
    CALLBACK: Final = "callback"  # callback DhcpAgentNotifyAPI._native_event_send
    EXTENDER: Final = "extender"  # extend TrunkPlugin._extend_port_trunk_details
    POLICY: Final = "policy"  # policy checks
    TRANSACTION: Final = "transaction"  # transaction write
    COMMIT: Final = "commit"  # COMMIT; also ROLLBACK
    RETRY: Final = "retry"  # db retry
    SQL: Final = "sql"  # SELECT ports
    OVSDB: Final = "ovsdb"  # ovsdb transaction OVN_Northbound
    OVSDB_COMMAND: Final = "ovsdb-command"  # ovsdb command AddLSwitchPortCommand
    OVSDB_CLIENT: Final = "ovsdb-client"  # ovsdb client: a transaction's Python outside commands
    OVSDB_SCAN: Final = "ovsdb-scan"  # idl scan Logical_Switch.ports
    OVSDB_EVENT: Final = "ovsdb-event"  # ovsdb event LogicalSwitchPortUpdateUpEvent
    PORT: Final = "port"  # port l2_lifted: an instant in a port's life
    HTTP_CLIENT: Final = "http-client"  # HTTP POST compute
    COMMAND: Final = "command"  # exec ovs-ofctl
    WAIT: Final = "wait"  # wait db connection; also wait lock
    TASK: Final = "task"  # task AgentDbMixin.agent_health_check
    THREAD: Final = "thread"  # thread _ObjectChangeHandler.dispatch_events
    OSPROFILER: Final = "osprofiler"  # OSProfiler's own trace points
    BLOCK: Final = "block"  # a block that a test or the simulated agent marks


_UUID = r"[0-9a-f]{8}-?[0-9a-f]{4}-?[0-9a-f]{4}-?[0-9a-f]{4}-?[0-9a-f]{12}"
_IDENTIFIER = re.compile(f"(req-)?{_UUID}", re.IGNORECASE)


def is_uuid(value: object) -> bool:
    """True for a UUID or request id. Anything else in such a place may be a user's value."""
    return isinstance(value, str) and _IDENTIFIER.fullmatch(value) is not None
