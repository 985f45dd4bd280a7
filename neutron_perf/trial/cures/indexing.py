"""Writes an index as Neutron wants one: in the model, and in a migration."""

import ast
import hashlib
import re
from collections.abc import Sequence

from neutron_perf.basics.errors import UserError
from neutron_perf.trial.change import Build
from neutron_perf.trial.cures import rendering, source
from neutron_perf.trial.cures.candidate import INDEXES, Candidate, Lead
from neutron_perf.trial.cures.source import File, calls, classes, last_name, member

VERSIONS = "neutron/db/migration/alembic_migrations/versions"


def model_of(files: Sequence[File], lead: Lead) -> tuple[File, ast.ClassDef]:
    for file in files:
        for model in classes(file) if "Column(" in file.text else ():
            named = member(model, "__tablename__")
            table = last_name(getattr(named, "value", model)) if named else f"{model.name.lower()}s"
            if table == lead.owner and any(calls(model, "Column")):
                return file, model
    raise UserError(f"this Neutron has no model for a table {lead.owner}")


def candidate(build: Build, files: Sequence[File], lead: Lead) -> Candidate:
    file, model = model_of(files, lead)
    index = f"ix_{lead.owner}_{lead.key}"  # as SQLAlchemy names that of index=True
    own = member(model, lead.key)
    if column := next(calls(own, "Column"), None) if own else None:
        splice = file.with_keyword(column, "index", "True")
    else:  # A mixin declares it, for other tables too.
        its = f"{model.name}.__table__.c.{lead.key}"
        splice = file.after(model, f"\n\n\nsa.Index({index!r},\n         {its})")

    title = f"Add an index on {lead.name}"
    head = source.read(build, f"{VERSIONS}/EXPAND_HEAD")
    revision = hashlib.sha256(f"{head.text}{lead.name}".encode()).hexdigest()[:12]
    migration = rendering.render(
        "migration.py",
        title=title,
        revision=revision,
        head=head.text.strip(),
        index=index,
        lead=lead,
    )
    name = f"{VERSIONS}/{_release(build)}/expand/{revision}_{index}.py"
    diffs = (
        file.diff(splice),
        source.diff_of(name, None, migration),
        source.diff_of(head.name, head.text, f"{revision}\n"),
    )
    return Candidate(title, "".join(diffs), INDEXES)


def _release(build: Build) -> str:
    text = source.read(build, "neutron/db/migration/cli.py").text
    if not (found := re.search(r"^CURRENT_RELEASE = \S*?(\d{4})_(\d)$", text, re.MULTILINE)):
        raise UserError("this Neutron does not say which release a new migration belongs to")
    return ".".join(found.groups())
