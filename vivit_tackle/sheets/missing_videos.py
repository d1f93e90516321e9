"""One message for all the rows of a sheet whose videos are not under `videos`, with the likely cause."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from vivit_tackle.errors import InputError, option, some
from vivit_tackle.tackle import Tackle
from vivit_tackle.video import digests
from vivit_tackle.video.folder import NameResolver, is_video_name

_SAMPLE_SIZE = 5  # rows that are looked up in each candidate directory
_MAX_CANDIDATES = 500


def describe_missing_videos(sheet_path: Path, videos: Path, missing_rows: Sequence[Tackle], row_count: int) -> str:
    """`missing_rows` are those of the sheet's `row_count` rows that match no file under `videos`."""
    if len(missing_rows) == row_count:
        summary = f"No row of {sheet_path} matches a video in {videos}"
    else:
        summary = f"{len(missing_rows)} of the {row_count} rows of {sheet_path} match no video in {videos}"
    examples = some([f"{row.filename} (row {row.row})" for row in missing_rows], 3)
    hint = _suggest_fix(sheet_path, videos, missing_rows[:_SAMPLE_SIZE])
    return f"{summary}: {examples}. {hint}"


def _suggest_fix(sheet_path: Path, videos: Path, rows: Sequence[Tackle]) -> str:
    candidates = itertools.islice(_list_candidate_directories(sheet_path, videos), _MAX_CANDIDATES)
    directory = next((each for each in candidates if 2 * _count_matches(each, rows) > len(rows)), None)
    suggestion = f"Did you mean {option('videos', directory)}?" if directory else None
    if _count_matches(videos, rows, compare_fingerprints=False):
        cause = "The files of those names do not match the rows' video_fingerprint, so the sheet is for other videos."
        return f"{cause} {suggestion or 'If they have only been converted, clear that column.'}"
    if suggestion:
        return suggestion
    hint = f"Set {option('videos')} to the directory that the names are relative to, or correct the names."
    if not all(row.filename.isascii() for row in rows):
        hint += ' If their letters look wrong here, save the sheet as "CSV UTF-8".'
    if videos.is_file():
        return hint
    example = min((path.name for path in videos.iterdir() if is_video_name(path.name)), default=None)
    return f"It has names such as {example}. {hint}" if example else f"No video is directly in it. {hint}"


def _list_candidate_directories(sheet_path: Path, videos: Path) -> Iterator[Path]:
    """The directories within two levels below `videos`, and those beside `videos` and beside the sheet."""
    parents = dict.fromkeys([videos.absolute().parent, sheet_path.absolute().parent])
    yield from parents
    for root, pattern in [(videos, "*/"), *((parent, "*/") for parent in parents), (videos, "*/*/")]:
        yield from sorted(itertools.islice(root.glob(pattern), _MAX_CANDIDATES))


def _count_matches(directory: Path, rows: Sequence[Tackle], compare_fingerprints: bool = True) -> int:
    resolve_name, match_count = NameResolver(directory), 0
    root = directory.parent if directory.is_file() else directory
    for row in rows:
        with contextlib.suppress(InputError, OSError):
            path = root / resolve_name(row.filename)
            if not compare_fingerprints or row.fingerprint in (None, digests.fingerprint(path)):
                match_count += 1
    return match_count
