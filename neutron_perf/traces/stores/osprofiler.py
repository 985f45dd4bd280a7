"""Fetches a trace from one of OSProfiler's stores, through OSProfiler's own driver."""

import logging
import os
import uuid
from urllib.parse import urlsplit

import msgspec

from neutron_perf.basics.errors import UserError
from neutron_perf.traces.model import Trace
from neutron_perf.traces.trace_reader import parse_traces

_SQL = ("mysql", "postgresql", "sqlite")
_STORES = (*_SQL, "redis", "redissentinel", "mongodb", "elasticsearch", "loginsight")
_NO_STORE = {
    "messaging": "messaging:// stores nothing; save `osprofiler trace show --json` and give that",
    "otlp": "otlp:// only sends; give --jaeger or --tempo, wherever its traces went",
    "jaeger": "jaeger:// only sends; give --jaeger http://HOST:16686",
}


def fetch(connection: str, wanted: str) -> list[Trace]:
    """UserError if there is none."""
    scheme = connection.partition(":")[0].partition("+")[0]
    if scheme not in _STORES or "://" not in connection:
        advice = "give [profiler] connection_string, such as redis://HOST:6379"
        raise UserError(f"--osprofiler: {_NO_STORE.get(scheme, advice)}")
    if wanted.lower().startswith("req-"):
        raise UserError(f"OSProfiler knows no request ids; give the trace id of {wanted}")
    base_id = str(uuid.UUID(wanted.replace("-", "").zfill(32)))
    label = f"OSProfiler's {scheme} store"

    from oslo_config import cfg
    from osprofiler import exc, opts
    from osprofiler.drivers import base

    logging.getLogger("osprofiler").addHandler(logging.NullHandler())  # It logs what it raises.
    try:
        label += f" at {urlsplit(connection).netloc.rpartition('@')[2]}".removesuffix(" at ")
        if scheme in _SQL and not _has_table(connection):
            raise UserError(f"{label} has no table of traces; check the database's name")
        opts.set_defaults(conf := cfg.ConfigOpts())
        report = base.get_driver(connection, conf=conf).get_report(base_id)
    except UserError:
        raise
    except (exc.CommandError, ImportError) as error:  # which name the library to install
        raise UserError(f"cannot read {label}: {' '.join(str(error).split())}") from error
    except Exception as error:  # Each driver has its own, and their texts may hold the password.
        raise UserError(f"cannot read {label} ({type(error).__name__})") from error
    if not report.get("children"):
        raise UserError(f"{label} has no trace for {wanted}")
    traces = list(parse_traces(msgspec.json.encode(report)))
    return [Trace(uuid.UUID(base_id).hex, trace.spans) for trace in traces]


def _has_table(connection: str) -> bool:
    """OSProfiler's driver would create it, in whichever database it is given."""
    import sqlalchemy

    engine = sqlalchemy.create_engine(connection, poolclass=sqlalchemy.NullPool)
    if engine.name == "sqlite" and not os.path.isfile(engine.url.database or ""):
        return False
    return bool(sqlalchemy.inspect(engine).has_table("data"))
