"""Creates, opens, migrates and checks a library's SQLite database."""

import contextlib
import os
import sqlite3
import urllib.parse
from collections.abc import Iterator
from pathlib import Path

from vivit_tackle import storage
from vivit_tackle.library.database_errors import DamagedDatabaseError, LibraryError, translate_error
from vivit_tackle.library.migration import migrate_version_1

FORMAT_VERSION = 2
_BUSY_TIMEOUT_SECONDS = 5
# A check reads the whole file. A larger one would delay the page, so the server checks it in the background.
_MAX_BYTES_CHECKED_AT_OPEN = 2**24
# For each table, its escaped name and a condition that holds if any text in a row ends in 1024 zero bytes.
_ZERO_TAIL_CONDITIONS = """SELECT printf('%w', tables.name),
        group_concat(printf('substr(CAST("%w" AS BLOB), -1024) = zeroblob(1024)', columns.name), ' OR ')
    FROM sqlite_master tables, pragma_table_info(tables.name) columns
    WHERE tables.type = 'table' AND columns.type = 'TEXT' GROUP BY tables.name"""


def create_database(path: Path) -> None:
    """The file appears with its whole schema or not at all. The caller holds the library's lock."""
    storage.remove_partial(path.parent, path.name)
    if (journal := path.with_name(f"{path.name}-journal")).exists():  # SQLite would roll it back into the new file
        journal.replace(path.with_name(f"{journal.name}.old"))
    schema = Path(__file__).with_name("schema.sql").read_text("utf-8")
    with contextlib.closing(sqlite3.connect(":memory:")) as connection, storage.atomically(path) as partial:
        connection.executescript(f"{schema} PRAGMA user_version = {FORMAT_VERSION}")
        partial.touch(0o600)
        partial.write_bytes(connection.serialize())


def open_database(path: Path) -> sqlite3.Connection:
    """Returns a read-write connection to an existing database. The caller holds the library's lock."""
    with translate_errors(path), contextlib.ExitStack() as stack:
        connection = stack.enter_context(contextlib.closing(_connect(path)))
        if path.stat().st_size <= _MAX_BYTES_CHECKED_AT_OPEN:
            check_integrity(connection, path)
        _prepare_schema(connection, path)
        stack.pop_all()
    return connection


def load_snapshot(path: Path) -> sqlite3.Connection:
    """Returns an in-memory copy. It needs no lock, and no committed data is modified."""
    if not path.is_file():
        raise LibraryError(f"{path}: there is no such file. If it was lost, vivit-tackle review rebuilds it.")
    with translate_errors(path), contextlib.ExitStack() as stack:
        snapshot = stack.enter_context(contextlib.closing(sqlite3.connect(":memory:", check_same_thread=False)))
        with contextlib.closing(_connect(path)) as source:
            # Takes the read lock with a timeout, whereas `backup` would retry forever.
            source.executescript("BEGIN; SELECT count(*) FROM sqlite_master")
            source.backup(snapshot)
        check_integrity(snapshot, path)
        _prepare_schema(snapshot, path)
        stack.pop_all()
    return snapshot


def check_integrity(connection: sqlite3.Connection, path: Path) -> None:
    """Raises DamagedDatabaseError if any page is malformed or zeroed."""
    with translate_errors(path):
        if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise DamagedDatabaseError(path, "it fails SQLite's integrity check")
        # quick_check accepts a zeroed page at the end of a long record, since such a page has no structure.
        for table, condition in connection.execute(_ZERO_TAIL_CONDITIONS).fetchall():
            if connection.execute(f'SELECT 1 FROM "{table}" WHERE {condition}').fetchone():
                raise DamagedDatabaseError(path, f"a record in {table} is zeroed")


@contextlib.contextmanager
def translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        if translated := translate_error(path, error):
            raise translated from error
        raise


def _connect(path: Path) -> sqlite3.Connection:
    """With mode=rw, SQLite never creates the file, rolls back a killed writer's journal, and reads a read-only file."""
    uri = f"file:{urllib.parse.quote(os.fsencode(path))}?mode=rw"  # as_uri would make a UNC host an authority
    return sqlite3.connect(uri, timeout=_BUSY_TIMEOUT_SECONDS, uri=True, check_same_thread=False)


def _prepare_schema(connection: sqlite3.Connection, path: Path) -> None:
    connection.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY")
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'tackles'").fetchone():
        raise DamagedDatabaseError(path, "it is empty")
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    storage.check_version(path, version, FORMAT_VERSION)
    if version == 1:
        migrate_version_1(connection)
