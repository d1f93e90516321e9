"""Matches a sheet's rows to tackles: by `tackle_id`, or else by video and contact."""

import collections
import dataclasses
from collections.abc import Callable, Mapping

from vivit_tackle.errors import InputError, refuse
from vivit_tackle.library import history
from vivit_tackle.library.pairing import in_order, paired
from vivit_tackle.library.records import MERGE_PREFIX, Entry, value_of
from vivit_tackle.library.store import Library
from vivit_tackle.library.sync.cells import Cells, are_same_cells, get_cells, is_same_value
from vivit_tackle.library.sync.video_names import VideoNames, VideoResolver
from vivit_tackle.sheets import joining
from vivit_tackle.sheets.duplicates import are_different_athletes
from vivit_tackle.sheets.identity import parse_identities
from vivit_tackle.sheets.labels import FINGERPRINT, LabelSheet
from vivit_tackle.tackle import Tackle


@dataclasses.dataclass(frozen=True)
class Match:
    row: Tackle
    video: int
    entry: Entry | None  # None for a new tackle
    revision: int = 0  # 0 if the row has none that this library knows


def match_rows(
    library: Library, sheet: LabelSheet, names: VideoNames, bases: Mapping[int, Cells]
) -> tuple[LabelSheet, list[Match], list[Tackle]]:
    """Returns the sheet with its timecodes as frames, the matches in row order, and the rows of deleted tackles.

    A row of an unknown video has no match. `bases` has, by tackle, the row that this sheet last had with no revision.
    """
    identities = parse_identities(sheet.table)
    entries, resolver = library.entries(), VideoResolver(library, names, sheet.has([FINGERPRINT]))
    sheet = joining.resolve_timecodes(sheet, resolver.find_file)
    refuse(sheet.problems)
    entries_by_id = {entry.public_id: entry for entry in entries}
    erased_ids = {public_id for (public_id,) in library.run("SELECT public_id FROM erased_tackles")}
    candidates: dict[int, list[Match]] = collections.defaultdict(list)
    erased_rows, anonymous_rows = [], []
    for row in sheet.rows:
        tackle_id, revision = identities[row.row or 0]
        entry = entries_by_id.get(tackle_id or "")
        if tackle_id in erased_ids:
            erased_rows.append(row)
        elif entry and resolver.is_row_of(row, entry.video):
            known_revision = revision if history.has_revision(library, revision) else 0
            candidates[entry.id].append(Match(row, entry.video, entry, known_revision))
        else:
            anonymous_rows.append(row)
    matches = []
    for duplicates in candidates.values():
        original, *copies = _sort_duplicates(library, duplicates, resolver)
        matches.append(original)
        # A row that was copied to start another tackle may name another video, and still have this fingerprint.
        anonymous_rows += [
            each.row if each.row.filename == original.row.filename else dataclasses.replace(each.row, fingerprint=None)
            for each in copies
        ]
    # A row that was typed into an older copy may have the fingerprint that its file had before it grew.
    videos = {each.row.fingerprint: each.video for each in matches if each.row.fingerprint}
    anonymous_rows = [
        dataclasses.replace(row, fingerprint=library.video(videos[row.fingerprint]).fingerprint)
        if row.fingerprint in videos
        else row
        for row in anonymous_rows
    ]
    free_entries = collections.defaultdict(list)
    for entry in entries:
        if entry.id not in candidates:
            free_entries[entry.video].append(entry)
    # In an upload, a row that was typed in place of a tackle's own row is compared with that one.
    revision = max((match.revision for match in matches), default=0) if names.is_upload else 0
    sql = """SELECT tackle FROM edits JOIN changes ON edit = edits.id
        WHERE action = ? AND edit > ? AND field = 'removal' AND before ->> 0"""
    uploaded = {tackle for (tackle,) in library.run(sql, MERGE_PREFIX + sheet.path.name, revision)}
    for row in (*anonymous_rows, *(match.row for match in matches)):
        resolver.check_name(row)
    for video, rows in resolver.group_by_video(anonymous_rows, bases).items():
        pairs = _match_by_contact(library, rows, free_entries[video], bases, uploaded)
        matches += [Match(row, video, pairs.get(row), revision) for row in rows]
    return sheet, sorted(matches, key=lambda match: match.row.row or 0), erased_rows


def _sort_duplicates(library: Library, matches: list[Match], resolver: VideoResolver) -> list[Match]:
    """Of rows with one `tackle_id`, the one that still has its video and contact comes first."""
    if len({match.revision for match in matches} - {0}) > 1:
        rows = " and ".join(str(match.row.row) for match in matches)
        raise InputError(f"Rows {rows} are one tackle from different copies of the sheet. Delete all but one.")

    def is_modified(match: Match) -> tuple[bool, bool]:
        assert match.entry
        contact = value_of(history.get_past_state(library, match.entry, match.revision).entry, "contact")
        has_contact = is_same_value("contact", contact, value_of(match.row, "contact"))
        return not resolver.has_name(match.video, match.row.filename), not has_contact

    return sorted(matches, key=is_modified) if len(matches) > 1 else matches


def _match_by_contact(
    library: Library, rows: list[Tackle], entries: list[Entry], bases: Mapping[int, Cells], uploaded: set[int]
) -> dict[Tackle, Entry]:
    """Pairs one video's rows that have no id with its unmatched tackles, by the strongest evidence first.

    `uploaded` are the tackles that an earlier upload of this file added.
    """
    pairs: dict[Tackle, Entry] = {}
    rows, entries = list(rows), list(entries)

    def pair_where(predicate: Callable[[Tackle, Entry], object]) -> None:
        for row in list(rows):
            if entry := next((entry for entry in entries if predicate(row, entry)), None):
                pairs[row] = entry
                rows.remove(row)
                entries.remove(entry)

    def has_contact_of(row: Tackle, cells: Cells) -> bool:
        return row.has_contact and is_same_value("contact", cells["contact"], value_of(row, "contact"))

    def has_earlier_contact(row: Tackle, entry: Entry) -> bool:
        contacts = history.get_past_state(library, entry, 0).earlier_values["contact"]
        return any(has_contact_of(row, {"contact": contact}) for contact in contacts)

    records = [*rows, *(entry.tackle() for entry in entries)]
    if len(rows) == len(entries) and not any(each.has_contact or each.label is not None for each in records):
        # A roster's names go by their order, except that a row which has since been edited stays with its athlete.
        pair_where(lambda row, entry: row.athlete == entry.athlete and get_cells(entry) != bases.get(entry.id))
        return pairs | dict(zip(rows, entries, strict=True))
    pair_where(lambda row, entry: entry.id in bases and are_same_cells(bases[entry.id], get_cells(row)))
    pair_where(lambda row, entry: entry.id in bases and has_contact_of(row, bases[entry.id]))
    pair_where(lambda row, entry: has_contact_of(row, get_cells(entry)))
    pair_where(lambda row, entry: row.pred_fpoc_frame is not None and row.pred_fpoc_frame == entry.pred_fpoc_frame)
    pair_where(has_earlier_contact)
    if len(listed := [entry for entry in entries if entry.id in bases]) == len(rows):  # each was corrected in place
        corrected = dict(zip(sorted(rows, key=in_order), sorted(listed, key=in_order), strict=True))
        pair_where(lambda row, entry: corrected[row] is entry and not are_different_athletes(row, entry.tackle()))
    pair_where(lambda row, entry: entry.id in uploaded and _differs_only_in_contact(row, entry))
    if any(not entry.has_contact and not entry.is_removed for entry in pairs.values()):  # a roster has gained names
        rows[:] = [row for row in rows if row.has_contact or row.is_dismissal]
    if rows and (marked := sorted((entry for entry in entries if entry.has_contact), key=in_order)):
        nearest = paired(library, library.video(marked[0].video), rows, [entry.tackle() for entry in marked])
        nearest_entries = {rows[row_index]: marked[entry_index] for row_index, entry_index in nearest.items()}
        pair_where(lambda row, entry: nearest_entries.get(row) is entry)
    pair_where(lambda row, entry: not entry.has_contact and not entry.is_removed)
    return pairs


def _differs_only_in_contact(row: Tackle, entry: Entry) -> bool:
    values = row.athlete, row.label, row.notes
    return values == (entry.athlete, entry.label, entry.notes) and values != (None, None, None)
