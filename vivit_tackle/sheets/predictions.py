"""What all files of predictions share: a row a tackle, its video's fingerprint, and last any clip_id."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from vivit_tackle import storage
from vivit_tackle.errors import InputError, option
from vivit_tackle.progress import log
from vivit_tackle.sheets import tables, written
from vivit_tackle.sheets.labels import CAPTURE_FPS, CLIP_ID, FINGERPRINT, POINT
from vivit_tackle.tackle import Tackle

BYTES_A_VIDEO = 2**12  # of a sheet, with room for a long recording
FOLLOWED = ("trunk_lean", "head_lean", "warning")
# A sheet for people has these only where some row has one. It may become a label sheet.
OPTIONAL = (*FOLLOWED, "reason", "target", *POINT, CAPTURE_FPS, CLIP_ID)


def write(path: Path, headers: Sequence[str], tackles: Sequence[Tackle], for_excel: bool = False, **more: Any) -> None:
    """Each header is an attribute of the tackles, or a column that is given in `more`."""
    optional = [*(OPTIONAL[:-1] if for_excel else ()), FINGERPRINT, CLIP_ID]
    filled = (name for name in optional if any(getattr(each, name) is not None for each in tackles))
    headers = list(dict.fromkeys([*headers, *filled]))
    columns = [more[header] if header in more else [getattr(each, header) for each in tackles] for header in headers]
    written.write(path, tables.encode(headers, zip(*columns, strict=True), for_excel))


def check_out(
    out: Path, headers: tuple[str, ...], looks_changed: Callable[[Sequence[tables.Row]], bool], size: int
) -> None:
    """Only a sheet that this command wrote, and that nobody has changed, is replaced. `size` bytes must be free."""
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise InputError(f"{option('out', out)} is not a CSV file. Give a name that ends in .csv.")
    storage.check_writable(out, size)
    if out.exists() and out.stat().st_size:
        rows = own_rows(out, headers)
        if rows is None and not written.is_changed(out):
            raise InputError(
                f"{option('out', out)} would overwrite a file that this command did not write. Give a new file."
            )
        written.check_replaceable(out, lambda: looks_changed(rows or ()))


def own_rows(path: Path, headers: tuple[str, ...]) -> Sequence[tables.Row] | None:
    """None if it has other columns than those that `write` gave it."""
    with contextlib.suppress(InputError):
        table = tables.read_table(path, headers[:1], headers[1:])
        if tuple(header for header in table.headers if header not in (*OPTIONAL, FINGERPRINT)) == headers:
            return table.rows
    return None


def renew_clip_ids(path: Path, headers: tuple[str, ...], tackles: Iterable[Tackle]) -> None:
    """Gives finished predictions the ids that the label sheet has now. No other cell changes, and no id is cleared."""
    ids = {(each.filename.strip(), str(each.contact_frame)): each.clip_id for each in tackles if each.clip_id}
    if not ids or not path.exists():
        return
    own = None if written.is_changed(path) else own_rows(path, headers)
    if own is None:
        log.warning("%s has been changed since it was written, so its clip_id is not brought up to date.", path)
        return
    rows = [dict(row.cells) for row in own]
    renewed = [ids.get((row.get(headers[0], ""), str(row.get(headers[1]))), row.get(CLIP_ID)) for row in rows]
    if renewed != [row.get(CLIP_ID) for row in rows]:
        if any(FINGERPRINT in row for row in rows):
            headers = (*headers, FINGERPRINT)
        cells = [(*map(row.get, headers), clip_id) for row, clip_id in zip(rows, renewed, strict=True)]
        written.write(path, tables.encode((*headers, CLIP_ID), cells))
