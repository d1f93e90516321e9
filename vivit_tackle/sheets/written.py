"""Files that a command writes again and a person may edit. A record of what we wrote tells the two apart."""

import contextlib
import dataclasses
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from vivit_tackle import storage
from vivit_tackle.errors import InputError, option
from vivit_tackle.progress import log
from vivit_tackle.sheets import tables

FORMAT_VERSION = 1
FOLDER = ".vivit-tackle"
_REMEMBERED = 8  # the record is written before the file, and several processes may write both


@dataclasses.dataclass(frozen=True)
class _Record:
    format_version: int
    digests: list[str]


def is_changed(path: Path) -> bool | None:
    """Whether a person has changed the file. None if it has no record, as when an earlier release wrote it."""
    if not path.is_file() or not path.stat().st_size:
        return False
    if not (digests := _recorded(path)):
        return None
    return not matches(path, digests)


def matches(path: Path, digests: list[str]) -> bool:
    return any(digest in digests for digest in digests_of(path))


def digests_of(path: Path) -> Iterator[str]:
    """A sheet has one for each separator that it may have, and the first is for ours."""
    if path.suffix.lower() == ".csv":
        with contextlib.suppress(InputError):
            yield from map(_of_cells, tables.grids(path))
    yield storage.sha256_of(path)


def check_replaceable(path: Path, looks_changed: Callable[[], bool] = lambda: False) -> None:
    """For a file that the user named. `looks_changed` judges one that has no record."""
    changed = is_changed(path)
    if changed or (changed is None and looks_changed()):
        raise InputError(
            f"{path} has been filled in or corrected, so it is not overwritten. Give a new file as {option('out')}."
        )


def write(path: Path, content: bytes) -> Path:
    """Gives the path that it wrote: NAME.new.EXT if a person has changed the file. One with no record is backed up."""
    changed = is_changed(path)
    if changed:
        new = write(path.with_stem(f"{path.stem}.new"), content)
        log.warning("%s has been changed by hand, and stays as it is. The new one is %s.", path, new.name)
        return new
    if changed is None and (earlier := path.read_bytes()) != content:
        backup = path.parent / FOLDER / f"{hashlib.sha256(earlier).hexdigest()[:8]}-{path.name}"
        storage.write_bytes(backup, earlier, like=path)
        if path.suffix.lower() in (".csv", ".py"):
            log.info("The earlier %s is kept as %s.", path.name, backup)
    is_table = path.suffix.lower() == ".csv"
    digest = _of_cells(tables.from_csv(content)) if is_table else hashlib.sha256(content).hexdigest()
    if digest not in (digests := _recorded(path)):
        storage.write_json(_record_of(path), _Record(FORMAT_VERSION, [digest, *digests][:_REMEMBERED]))
    storage.write_bytes(path, content)
    return path


def remove(path: Path) -> None:
    if not is_changed(path):
        storage.remove(path)


def _recorded(path: Path) -> list[str]:
    record = _record_of(path)
    return storage.read_versioned(record, _Record, FORMAT_VERSION).digests if record.exists() else []


def _record_of(path: Path) -> Path:
    return path.parent / FOLDER / f"{path.name}.json"


def _of_cells(grid: Iterable[list[str]]) -> str:
    """To sort a sheet, or to save it from a spreadsheet that spells numbers in its own way, does not change it."""

    def plain(cell: str) -> str:
        is_number = re.fullmatch(r"-?\d{1,9}([.,]\d+)?([eE]-\d+)?", cell)
        return f"{float(cell.replace(',', '.')):.5f}" if is_number else tables.unguard(cell)

    rows = ([(column, plain(cell.strip())) for column, cell in enumerate(row) if cell.strip()] for row in grid)
    return hashlib.sha256(ascii(sorted(filter(None, rows))).encode()).hexdigest()
