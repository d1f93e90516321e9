"""A sheet that gives each video's split: train, val or test."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from vivit_tackle.errors import InputError, refuse, some
from vivit_tackle.sheets import labels, tables
from vivit_tackle.video.folder import name_key

PARTS = ("train", "val", "test")
_SPELLINGS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "test": 2}


def read_parts(path: Path, filenames: Sequence[str], fingerprints: Sequence[str | None] | None = None) -> list[int]:
    """The part of each of these videos, as an index of `PARTS`.

    If `fingerprints` has the videos' own, a row with a video_fingerprint applies only to the video that matches it.
    """
    table = tables.read_table(path, labels.VIDEO, ("split",))
    if "split" not in table.headers:
        raise InputError(f"{path} has no split column. Add one that says train, val or test.")
    listed: dict[tuple[str, str | None], int] = {}
    problems = []
    for row in itertools.filterfalse(labels.is_total, table.rows):
        names, said = row.under(labels.VIDEO), row.under(("split",))
        part = _SPELLINGS.get(said[0][1].casefold()) if said else None
        fingerprint = labels.parse_fingerprint(row) if fingerprints else None
        if not names or part is None:
            instead = f", not {said[0][1]!r}" if said and part is None else ""
            problems.append(f"{path} row {row.number}: give a video and its split: train, val or test{instead}.")
        elif listed.setdefault((name_key(labels.video_name(names[0][1])), fingerprint), part) != part:
            problems.append(f"{path} row {row.number}: {names[0][1]} is in two splits. Keep it in one.")
    refuse(problems)

    def find_part(filename: str, fingerprint: str | None) -> int:
        keys = itertools.product([name_key(filename), name_key(filename.rpartition(".")[0])], [fingerprint, None])
        return next((listed[key] for key in keys if key in listed), -1)

    parts = list(map(find_part, filenames, fingerprints or [None] * len(filenames), strict=True))
    if missing := [name for name, part in zip(filenames, parts, strict=True) if part < 0]:
        has_fingerprints = any(fingerprint for _, fingerprint in listed)
        cause = f" A row applies only to the video that matches its {labels.FINGERPRINT}." if has_fingerprints else ""
        raise InputError(
            f"{path} gives no split for: {some(missing)}. Add them, or take them out of the label sheet.{cause}"
        )
    if empty := [name for part, name in enumerate(PARTS) if part not in parts]:
        raise InputError(f"{path}: no clip of the label sheet is in the {' or '.join(empty)} split. Move some into it.")
    return parts
