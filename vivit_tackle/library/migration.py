"""Migrates a library's database from format version 1 to version 2."""

import hashlib
import sqlite3
from typing import Any

import msgspec

from vivit_tackle.library.records import CELLS, FIELDS, Value, is_empty
from vivit_tackle.sheets.identity import generate_tackle_id

_SCHEMA_CHANGES = """
ALTER TABLE tackles ADD COLUMN public_id TEXT;
CREATE UNIQUE INDEX tackles_by_public_id ON tackles (public_id);
CREATE TABLE erased_tackles (public_id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TRIGGER on_tackle_deleted AFTER DELETE ON tackles BEGIN INSERT INTO erased_tackles VALUES (old.public_id); END;
ALTER TABLE conflicts ADD COLUMN edit INTEGER;
ALTER TABLE conflicts ADD COLUMN settled_by INTEGER;
ALTER TABLE lines ADD COLUMN added INTEGER NOT NULL DEFAULT 0;
ALTER TABLE lines ADD COLUMN base TEXT;
UPDATE sheets SET revision = 0 WHERE path = 'labels.csv';
PRAGMA user_version = 2;
"""


def migrate_version_1(connection: sqlite3.Connection) -> None:
    """Runs in one transaction, so an interrupted migration leaves version 1 intact."""
    connection.create_function("generate_tackle_id", 0, generate_tackle_id)
    with connection:
        connection.executescript(f"BEGIN; {_SCHEMA_CHANGES}")
        connection.execute("UPDATE tackles SET public_id = generate_tackle_id()")
        for row_id, tackle, stored in connection.execute("SELECT rowid, tackle, memory FROM lines").fetchall():
            memory = msgspec.json.decode(stored)
            digests = {field: cell.get("seen") for field, cell in memory.get("cells", {}).items()}
            base = {field: _recover_value(connection, tackle, field, digests.get(field)) for field in CELLS}
            values = memory.get("added", 0), msgspec.json.encode(base).decode(), row_id
            connection.execute("UPDATE lines SET added = ?, base = ? WHERE rowid = ?", values)
        connection.execute("ALTER TABLE lines DROP COLUMN memory")


def _recover_value(connection: sqlite3.Connection, tackle: int, field: str, digest: str | None) -> Value:
    """Version 1 stored only a digest of each sheet's cell. Returns the known value with it, or else the current one."""
    columns = FIELDS[field]
    if not digest:
        return (None,) * len(columns)

    def query(sql: str, *parameters: Any) -> list[Any]:
        return connection.execute(sql, (tackle, *parameters)).fetchall()

    values = query(f"SELECT {', '.join(columns)} FROM tackles WHERE id = ?")
    logged = query("SELECT before FROM changes WHERE tackle = ? AND field = ?", field)
    values += [tuple(msgspec.json.decode(value)) for (value,) in logged]
    conflicts = query("SELECT theirs FROM conflicts WHERE tackle = ? AND field = ?", field)
    values += [tuple(map(msgspec.json.decode(theirs).get, columns)) for (theirs,) in conflicts]
    if field == "session":
        values += query(
            "SELECT coalesce(folder, day) FROM videos JOIN tackles ON video = videos.id WHERE tackles.id = ?"
        )
    if len(columns) == 2:  # a sheet may have only one of them
        values += [part for first, second in values for part in ((first, None), (None, second))]
    return next((value for value in values if not is_empty(value) and _compute_digest(value) == digest), values[0])


def _compute_digest(value: Value) -> str:
    return hashlib.blake2s(ascii(value).encode(), digest_size=6).hexdigest()
