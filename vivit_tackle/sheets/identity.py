"""The columns `tackle_id` and `revision`, which tie a sheet's row to one state of a tackle in a library."""

import re
import secrets
from typing import NamedTuple

from vivit_tackle.sheets import tables, values

TACKLE_ID, REVISION = "tackle_id", "revision"
_ID_FORMAT = re.compile(r"t[0-9a-f]{12}")  # any other value is from a user's own column of that name


class RowIdentity(NamedTuple):
    tackle_id: str | None = None
    revision: int = 0  # of the library, at which the row had the tackle's values; 0 if unknown


def generate_tackle_id() -> str:
    """It is random, so that libraries never share one. The letter keeps a spreadsheet from parsing it as a number."""
    return f"t{secrets.token_hex(6)}"


def parse_identity(row: tables.Row) -> RowIdentity:
    cells = dict(row.cells)
    revision = cells.get(REVISION, "")
    digits = "".join(filter(str.isdigit, revision)) if values.whole_number(revision) is None else revision  # 12,345
    tackle_id = cells.get(TACKLE_ID, "").casefold()
    return RowIdentity(tackle_id if _ID_FORMAT.fullmatch(tackle_id) else None, values.whole_number(digits) or 0)


def parse_identities(table: tables.Table) -> dict[int, RowIdentity]:
    """Returns each row's identity by its number."""
    return {row.number: parse_identity(row) for row in table.rows}
