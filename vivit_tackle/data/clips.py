"""Joins labelled tackles to their videos. Faults are gathered, so that a user sees them all at once."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path

from vivit_tackle.athlete.follow import MOST_AT_ONCE
from vivit_tackle.athlete.pose import PoseNetwork
from vivit_tackle.athlete.sight import Sight, see
from vivit_tackle.columns import CLASS, RISK
from vivit_tackle.config.settings import Settings
from vivit_tackle.data import folds
from vivit_tackle.errors import InputError, option, refuse, setting, some
from vivit_tackle.progress import in_parallel, log, one_thread_each, progress_bar
from vivit_tackle.sheets import duplicates, joining, labels
from vivit_tackle.sheets.labels import LabelSet
from vivit_tackle.sheets.missing_videos import describe_missing_videos
from vivit_tackle.tackle import Tackle, agreed
from vivit_tackle.video.digests import Digests, fingerprint
from vivit_tackle.video.folder import LIBRARY_MARKER, Missing, NameResolver, match
from vivit_tackle.video.video import Video, filmed_at
from vivit_tackle.video.window import Span, Window

_MAX_MISSING_LISTED = 3  # more rows with missing videos than this share one message


@dataclasses.dataclass(frozen=True)
class Collection:
    """The usable tackles of a sheet, and what is wrong with its other rows.

    Each tackle has its video's own name, digest and fingerprint, and its contact as a frame. Whatever reads their
    videos ends in an InputError if there is any problem, and lists its own with these.
    """

    sheet: LabelSet
    videos: Path
    tackles: list[Tackle]
    problems: tuple[str, ...]

    def with_problems(self, more: Iterable[str]) -> Collection:
        return dataclasses.replace(self, problems=(*self.problems, *more))

    def grouped_by(self, column: str | None) -> Collection:
        """Only a labelled row must have a group. A video in which no row has one is left out."""
        kept = {t.filename for t in self.tackles if not column or folds.group_value(t, column) or t.label is not None}
        if left_out := len({each.filename for each in self.tackles} - kept):
            log.info("%d videos have neither a label nor a %s, and are left out.", left_out, column)
        grouped = dataclasses.replace(self, tackles=[each for each in self.tackles if each.filename in kept])
        return grouped.with_problems(folds.ungrouped(self.sheet, self.tackles, column))

    def video_of(self, tackle: Tackle) -> Video:
        return Video(self.videos / tackle.filename, tackle.capture_fps)

    def rows_by_video(self) -> dict[str, list[Tackle]]:
        """All the sheet's good rows, usable or not."""
        return match(self.videos, self.sheet.rows, self.sheet.path)[0]

    def sights(self, window: Window, network: PoseNetwork | None) -> Generator[Sight]:
        most = MOST_AT_ONCE if window.follows else 16
        return self.each_tackle(lambda video, tackle: see(video, tackle, window, network), most)

    def each_tackle[T](self, read: Callable[[Video, Tackle], T], most: int = 16) -> Generator[T]:
        """Reads on several threads, and gives the results in order."""
        with one_thread_each():
            outcomes = in_parallel(lambda t: read(self.video_of(t), t), self.tackles, "Reading clips", most)
            yield from self._results((tackle, outcome.result) for tackle, outcome in outcomes)

    def each_video[T](self, read: Callable[[Video, list[Tackle]], T], title: str, at_once: int = 1) -> list[T]:
        """Reads each video with all its tackles."""
        by_video = collections.defaultdict(list)
        for tackle in self.tackles:
            by_video[tackle.filename].append(tackle)

        def of_video(own: list[Tackle]) -> T:
            return read(Video(self.videos / own[0].filename, filmed_at(own)), own)

        if at_once == 1:  # on this thread, where Ctrl-C need not wait for a long recording
            videos = progress_bar(by_video.values(), title, "video")
            return list(self._results((own[0], functools.partial(of_video, own)) for own in videos))
        outcomes = in_parallel(of_video, by_video.values(), title, at_once, ahead=1)
        return list(self._results((own[0], outcome.result) for own, outcome in outcomes))

    def _results[T](self, work: Iterable[tuple[Tackle, Callable[[], T]]]) -> Iterator[T]:
        """After the first problem, the rest of the work is done only to list its problems too."""
        problems = list(self.problems)
        for tackle, result in work:
            try:
                value = result()
            except InputError as error:
                problems.append(self.sheet.locate_problem(tackle, error))
            if not problems:
                yield value
        refuse(problems)


def collect_for(runs: Sequence[Settings], sheet: LabelSet, videos: Path, digests: Digests) -> Collection:
    """What these runs learn from. They share their target, their groups and their span."""
    found = collect_labelled(sheet, videos, runs[0].span, digests)
    unscored = [each for each in found.tackles if each.score is None]
    if not unscored or not any(run.loss == "ordinal" for run in runs):
        return found
    ordinal, column = setting("loss", "ordinal"), sheet.target.column
    if len(unscored) == len(found.tackles):
        lack = "has no satt3_score" if column == RISK else f"has only 0 and 1 under {column}"
        raise InputError(f"{ordinal} learns scores from 0 to 3, and {sheet.path} {lack}.")
    return found.with_problems(sheet.locate_problem(t, f"{t} has no score, which {ordinal} needs.") for t in unscored)


def collect_labelled(
    sheet: LabelSet, videos: Path, span: Span, digests: Digests, allow_unmarked: bool = False
) -> Collection:
    """The rows that have a label. Under the span `whole` they lose their contact."""
    path, noun = sheet.path, sheet.ROW_NOUN
    if span != "whole":
        sheet = joining.resolve_timecodes(sheet, joining.create_video_lookup(videos))
    if sheet.target.column != RISK:
        sheet.check_has(sheet.target.column, "It is the target.")
    elif not sheet.has(CLASS):
        raise InputError(f"{path} has no class column. Head one: {', '.join(CLASS)}.")
    needs_contact = span == "contact" and not allow_unmarked
    trimmed_hint = f"For clips that are already trimmed to the action, train with {setting('window', 'whole')}."
    if needs_contact and not sheet.has(labels.CONTACT):
        raise InputError(f"{path} has no contact column. Head one: {', '.join(labels.CONTACT)}. {trimmed_hint}")
    rows = [row for row in sheet.rows if row.label is not None]
    if needs_contact and len(rows) > 1 and not sheet.problems and not any(row.has_contact for row in rows):
        raise InputError(f"{path}: each of {len(rows)} {noun}s has a label but no contact. {trimmed_hint}")
    if not rows and not sheet.problems:
        mend = "Label each clip 1 or risky, or 0 or safe." if sheet.target.is_risk else "Fill that column in."
        raise InputError(
            f"{path} has no labelled {noun}: {len(sheet.rows)} {noun}s have no {sheet.target.column} yet. {mend}"
        )
    if unlabelled := sum(row.label is None and not row.is_dismissal for row in sheet.rows):
        log.info("%d %ss have no %s yet, and are left out.", unlabelled, noun, sheet.target.column)
    if sheet.target.meaning:
        log.info("%s", sheet.target.meaning)
    if span == "whole":
        rows = [
            dataclasses.replace(row, contact_frame=None, contact_seconds=None, contact_timecode=None) for row in rows
        ]
    return _collect(sheet, rows, videos, digests, needs_contact)


def collect_marked(sheet: LabelSet, videos: Path) -> Collection:
    """The rows that have a contact, labelled or not. A finder must not learn its own guesses, so those are left out."""
    sheet, noun = joining.resolve_timecodes(sheet, joining.create_video_lookup(videos)), sheet.ROW_NOUN
    rows = [row for row in sheet.rows if row.has_contact and not row.is_unchecked]
    if guessed := sum(row.is_unchecked for row in sheet.rows):
        log.info(
            "%d %ss have the finder's own guess and no label, and are left out. Label them to use them.", guessed, noun
        )
    if unmarked := sum(not row.has_contact and not row.is_dismissal for row in sheet.rows):
        log.info("%d %ss have no contact yet, and are left out.", unmarked, noun)
    if not rows and not sheet.problems:
        hint = "" if sheet.has(labels.CONTACT) else f", under any of: {', '.join(labels.CONTACT)}"
        raise InputError(f"{sheet.path} has no contact that a person marked or labelled{hint}.")
    return _collect(sheet, rows, videos, Digests(), needs_contact=True)


def _collect(sheet: LabelSet, rows: list[Tackle], videos: Path, digests: Digests, needs_contact: bool) -> Collection:
    if not videos.is_dir():
        raise InputError(f"{option('videos', videos)} is not a folder. Give the one that the sheet's names are under.")
    resolve_name = NameResolver(videos)

    def resolve(row: Tackle) -> Tackle:
        name = resolve_name(row.filename, row.fingerprint)
        if needs_contact and not row.has_contact:
            raise InputError(f"{row.filename} has a label but no contact. Fill in its frame, or clear the label.")
        frame = row.contact_frame if row.contact_seconds is None else Video(videos / name).contact_frame(row)
        digest = digests.of(videos / name)
        row = dataclasses.replace(row, notes=None, fingerprint=fingerprint(videos / name))  # notes are private
        return dataclasses.replace(row, filename=name, contact_frame=frame, contact_seconds=None, digest=digest)

    problems = list(sheet.problems)
    tackles: list[Tackle] = []
    missing: dict[Tackle, str] = {}
    for row, outcome in in_parallel(resolve, rows, "Checking videos"):
        try:
            tackles.append(outcome.result())
        except Missing as error:
            missing[row] = sheet.locate_problem(row, error)
        except (InputError, OSError) as error:
            problems.append(sheet.locate_problem(row, error))
    if missing and (videos / LIBRARY_MARKER).exists():  # it keeps such labels, on purpose
        names = some(list(dict.fromkeys(row.filename for row in missing)), 10)
        if tackles:
            count = f"{len(missing)} {sheet.ROW_NOUN}s"
            log.warning("%s are left out, since their videos are not where they were: %s.", count, names)
        else:
            problems.append(f"None of the videos of {sheet.path} is where it was: {names}. Add them again.")
    elif len(missing) > _MAX_MISSING_LISTED or (missing and len(missing) == len(rows)):
        problems.append(describe_missing_videos(sheet.path, videos, list(missing), len(rows)))
    else:
        problems += missing.values()
    if not tackles:  # any later check would only report consequences of these problems
        refuse(problems)
    duplicate_problems = _check_duplicates(tackles, videos)
    problems += [sheet.locate_problem(tackle, problem) for tackle, problem in duplicate_problems.items()]
    return Collection(sheet, videos, [each for each in tackles if each not in duplicate_problems], tuple(problems))


def _check_duplicates(tackles: Sequence[Tackle], videos: Path) -> dict[Tackle, str]:
    """Returns a problem for each tackle that repeats an earlier row."""
    problems = {}
    # Datasets and predictions identify a tackle by its video and frame, so even two athletes cannot share those.
    unique: dict[str, dict[int | None, Tackle]] = collections.defaultdict(dict)
    for tackle in tackles:
        original = unique[tackle.filename].setdefault(tackle.contact_frame, tackle)
        if original is tackle:
            continue
        location = duplicates.describe_location(original)
        if not tackle.has_contact:
            problems[tackle] = f"{tackle} is listed twice, also {location}. Delete one."
        elif duplicates.are_different_athletes(original, tackle):
            problems[tackle] = f"{tackle} is also {location}, for another athlete. Move one by a frame."
        else:
            problems[tackle] = duplicates.describe_duplicate(original, tackle)
    for filename, by_frame in unique.items():
        rows = list(by_frame.values())
        pairs = duplicates.find_duplicates(rows, Video(videos / filename, agreed(rows, "capture_fps")))
        problems |= {duplicate: duplicates.describe_duplicate(original, duplicate) for original, duplicate in pairs}
    return problems
