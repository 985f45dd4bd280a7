"""Reads and writes whole tables, as plain tuples, on SQLite and MariaDB alike."""

import contextlib
from collections.abc import Iterable, Iterator
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

import sqlalchemy

Row = tuple[Any, ...]

BATCH_ROWS = 20_000
SQLITE_CACHE_KB = 256_000
IS_NEW = "neutron_perf_is_new"  # a column that SELECT * leaves out
# In seconds. By themselves, MariaDB waits a day for a table's lock, and its driver for ever.
SERVER_LIMITS = {
    "init_command": "SET lock_wait_timeout = 300",
    "read_timeout": 1800,
    "write_timeout": 1800,
}


class Shape(NamedTuple):
    columns: list[str]
    key: list[int]  # the primary key's columns, by position
    references: dict[int, str]  # the table that each foreign key's column points to

    def key_of(self, row: Row) -> Row:
        return tuple(row[position] for position in self.key)


class Tables:
    """Foreign keys are not checked, so tables may be written in any order."""

    def __init__(self, connection: Any) -> None:
        self._execute = connection.exec_driver_sql
        self._inspector = sqlalchemy.inspect(connection)
        self._on_sqlite = connection.dialect.name == "sqlite"
        self._placeholder = "?" if self._on_sqlite else "%s"
        if self._on_sqlite:
            self._execute("PRAGMA synchronous = OFF")
            self._execute(f"PRAGMA cache_size = -{SQLITE_CACHE_KB}")
        else:
            self._execute("SET foreign_key_checks = 0")

    def names(self) -> list[str]:
        return list(self._inspector.get_table_names())

    def shape(self, table: str) -> Shape:
        columns = [column["name"] for column in self._inspector.get_columns(table)]
        key = self._inspector.get_pk_constraint(table)["constrained_columns"] or columns
        references = {
            columns.index(column): foreign["referred_table"]
            for foreign in self._inspector.get_foreign_keys(table)
            for column in foreign["constrained_columns"]
        }
        return Shape(columns, [columns.index(column) for column in key], references)

    def rows(self, table: str, where: str = "") -> Iterator[Row]:
        return self.select(f"SELECT * FROM `{table}`" + f" WHERE {where}" * bool(where))

    def select(self, query: str) -> Iterator[Row]:
        return map(tuple, self._execute(query))

    def mark_end(self, table: str) -> str:
        """Returns a condition by which an index finds the rows that are added from now on."""
        if self._on_sqlite:
            [last] = self.column(f"SELECT COALESCE(MAX(rowid), 0) FROM `{table}`")
            return f"rowid > {last}"
        column = f"{IS_NEW} TINYINT NOT NULL"
        self._execute(f"ALTER TABLE `{table}` ADD {column} DEFAULT 0 INVISIBLE, ADD KEY ({IS_NEW})")
        self._execute(f"ALTER TABLE `{table}` MODIFY {column} DEFAULT 1 INVISIBLE")
        return f"{IS_NEW} = 1"

    def column(self, query: str) -> list[Any]:
        return list(self._execute(query).scalars())

    def last_serial(self, table: str) -> int:
        shape = self.shape(table)
        [last] = self.column(f"SELECT MAX({shape.columns[shape.key[0]]}) FROM {table}")
        return last or 0

    def insert(self, table: str, rows: Iterable[Row]) -> None:
        """In the order of the primary key, which is the order in which InnoDB stores them."""
        if listed := list(rows):
            with contextlib.suppress(TypeError):  # a table without a key may hold NULLs
                listed.sort(key=itemgetter(*self.shape(table).key))
            self._append(table, listed)

    def _append(self, table: str, rows: Iterable[Row]) -> None:
        remaining = iter(rows)
        while batch := list(islice(remaining, BATCH_ROWS)):
            values = ", ".join([self._placeholder] * len(batch[0]))
            self._execute(f"INSERT INTO `{table}` VALUES ({values})", batch)

    def make_equal(self, table: str, wanted: Iterable[Row]) -> None:
        """Writes only the rows that differ, in the order given, which SQLite keeps."""
        missing, extra = dict.fromkeys(wanted), []
        for row in self.rows(table):
            try:
                del missing[row]
            except KeyError:
                extra.append(row)
        if extra:
            shape = self.shape(table)
            equals = "IS" if self._on_sqlite else "<=>"
            tests = (f"`{shape.columns[n]}` {equals} {self._placeholder}" for n in shape.key)
            statement = f"DELETE FROM `{table}` WHERE {' AND '.join(tests)}"
            self._execute(statement, list(map(shape.key_of, extra)))
        self._append(table, missing)

    def set_column(self, table: str, column: str, value: object, ids: list[str]) -> None:
        mark = self._placeholder
        statement = f"UPDATE `{table}` SET `{column}` = {mark} WHERE id = {mark}"
        if ids:
            self._execute(statement, [(value, each) for each in ids])

    def create_index(self, name: str, table: str, column: str) -> None:
        self._execute(f"CREATE INDEX `{name}` ON `{table}` (`{column}`)")

    def drop_index(self, name: str, table: str) -> None:
        self._execute(f"DROP INDEX `{name}`" + ("" if self._on_sqlite else f" ON `{table}`"))

    def analyse(self, tables: Iterable[str]) -> None:
        """Renews the statistics from which the database chooses its plans."""
        for table in tables:
            self._execute(f"ANALYZE {'' if self._on_sqlite else 'TABLE'} `{table}`")
        if self._on_sqlite:  # other connections read statistics again only when the schema changes
            self._execute("CREATE TABLE analysed (unused)")
            self._execute("DROP TABLE analysed")


def transaction(url: Any, **options: str) -> Any:
    """On a connection of its own, which ends with it."""
    limits = {} if sqlalchemy.make_url(url).get_backend_name() == "sqlite" else SERVER_LIMITS
    engine = sqlalchemy.create_engine(
        url, poolclass=sqlalchemy.NullPool, connect_args=limits, **options
    )
    return engine.begin()


@contextlib.contextmanager
def opened(url: str) -> Iterator[Tables]:
    with transaction(url) as connection:
        yield Tables(connection)
