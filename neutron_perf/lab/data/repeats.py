"""Repeats in SQL what some requests added to a lab, beside what was already there."""

from collections.abc import Callable, Iterable, Mapping

from neutron_perf.lab.data import tables
from neutron_perf.lab.data.parts import Copier, Recorder, Values

_PART = "repeated"
_SEED = 2


class Repeater:
    """It reads the whole database, so that must be small. Only new rows are repeated."""

    def __init__(
        self,
        database_url: str,
        settle: Callable[[], None],
        make_sample: Callable[[], object],
        **marks: object,
    ) -> None:
        self._database_url = database_url
        settle()
        recorder = Recorder(database_url, settle)
        with recorder.part(_PART, **marks):
            make_sample()
        parts = recorder.parts()
        # What was there before is shared by all copies.
        old = {cell for rows in recorder.before.values() for row in rows for cell in row}
        part = parts[_PART]
        kept: Values = {key: key for key in part.fresh if key in old}
        with tables.opened(database_url) as database:
            for table, serial in (key for key in part.fresh if isinstance(key, tuple)):
                if (serial,) in map(database.shape(table).key_of, recorder.before[table]):
                    kept[table, serial] = serial
            self._shapes = {table: database.shape(table) for table in part.rows}
            # A row that the sample was only the first to need, such as a lock, is not repeated.
            self._taken = {
                table: set(map(shape.key_of, database.rows(table)))
                for table, shape in self._shapes.items()
            }
        part.fresh = [key for key in part.fresh if key not in kept]
        self._copier = Copier(parts, _SEED)
        self._copier.use(kept)

    def repeat(self, **marks: object) -> Values:
        """Gives the copy's ids, by those of the sample."""
        [own] = self.repeat_many([marks])
        return own

    def repeat_many(self, marks_of_each: Iterable[Mapping[str, object]]) -> list[Values]:
        copier = self._copier
        with tables.opened(self._database_url) as database:
            copier.skip_used_serials(database)
            written = copier.counts()
            copies = [copier.copy(_PART, **marks) for marks in marks_of_each]
            for table, shape in self._shapes.items():
                rows, taken = copier.rows(table, written), self._taken[table]
                database.insert(table, (row for row in rows if shape.key_of(row) not in taken))
        return copies
