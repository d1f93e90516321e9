"""An athlete's earlier spellings, from the edit log and from renames on the roster."""

import collections
import difflib
from collections.abc import Container, Iterator

import msgspec

from vivit_tackle.library.store import Library
from vivit_tackle.tackle import group_key

_SETTING = "aliases"
_MIN_SIMILARITY = 0.8


class Alias(msgspec.Struct, frozen=True):
    name: str
    successor: str  # the key of the athlete who got its tackles
    revision: int
    is_certain: bool  # False if it may be another person, whose only tackle was corrected


class _StoredAliases(msgspec.Struct):
    revision: int = 0  # the log up to here may have lost rows, so it is not read again
    by_key: dict[str, Alias] = {}


def record_rename(library: Library, athlete_id: int, new_name: str) -> None:
    """Call it in the transaction of a rename on the roster, which the edit log does not show."""
    if name := library.one("SELECT name FROM athletes WHERE id = ?", athlete_id):
        stored = _load_stored(library)
        stored.by_key[group_key(name)] = Alias(name, group_key(new_name), library.revision, is_certain=True)
        library[_SETTING] = stored


def list_current_names(library: Library) -> dict[str, str]:
    """Returns, by key, the athletes who are on the roster or have a tackle."""
    listed = dict(library.run("SELECT key, name FROM athletes WHERE is_listed"))
    return listed | _list_names_with_tackles(library)


def derive_aliases(library: Library) -> dict[str, Alias]:
    """Returns, by key, each name that has no tackle. Its successor is the athlete that it was last replaced by.

    So a corrected tackle does not link two athletes while the first has other tackles, or is renamed later.
    """
    stored = _load_stored(library)
    aliases = dict(stored.by_key)
    for key, alias in _read_replacements(library, stored.revision):
        if key not in aliases or alias.revision > aliases[key].revision:
            aliases[key] = alias
    aliases = dict(_match_unlogged_names(library)) | aliases
    with_tackles = _list_names_with_tackles(library)
    return {key: alias for key, alias in aliases.items() if key not in with_tackles and key != alias.successor}


def list_spellings(library: Library, key: str, name: str) -> tuple[list[str], list[str]]:
    """Returns an athlete's names, and the names that may be another person's, such as one still on the roster."""
    aliases, current_names = derive_aliases(library), list_current_names(library)
    aliases = {
        alias_key: msgspec.structs.replace(alias, is_certain=alias.is_certain and alias_key not in current_names)
        for alias_key, alias in aliases.items()
        if alias_key != key
    }
    names, possible_names = [name], list[str]()
    for alias_key in aliases:
        if (alias := _resolve_alias(aliases, alias_key, [key])).successor == key:
            (names if alias.is_certain else possible_names).append(alias.name)
    return names, possible_names


def store_aliases(library: Library, aliases: dict[str, Alias]) -> None:
    """Call it after a deletion, with the aliases from before it. Forgets the names that are no longer anybody's."""
    current_names = list_current_names(library)
    resolved = {key: _resolve_alias(aliases, key, current_names) for key in aliases}
    by_key = {key: alias for key, alias in resolved.items() if alias.successor in current_names}
    library[_SETTING] = _StoredAliases(library.revision, by_key)
    for id, key in library.run("SELECT id, key FROM athletes").fetchall():
        if key not in current_names:
            library.run("DELETE FROM athletes WHERE id = ?", id)


def _resolve_alias(aliases: dict[str, Alias], key: str, final_keys: Container[str]) -> Alias:
    """Returns `aliases[key]`, with its successor followed through later renames up to any of `final_keys`."""
    alias, visited = aliases[key], {key}
    while alias.successor in aliases and alias.successor not in final_keys and alias.successor not in visited:
        visited.add(alias.successor)
        following = aliases[alias.successor]
        alias = Alias(alias.name, following.successor, alias.revision, alias.is_certain and following.is_certain)
    return alias


def _load_stored(library: Library) -> _StoredAliases:
    return msgspec.convert(library[_SETTING] or {}, _StoredAliases)


def _list_names_with_tackles(library: Library) -> dict[str, str]:
    names = library.run("SELECT DISTINCT athlete FROM tackles WHERE athlete NOTNULL")
    return {group_key(name): name for (name,) in names}


def _read_replacements(library: Library, since: int) -> Iterator[tuple[str, Alias]]:
    """Yields an alias for each name and each edit after `since` that took a tackle from it."""
    successors: dict[tuple[int, str], list[str]] = collections.defaultdict(list)
    cleared: dict[int, tuple[int, str]] = {}  # by tackle: a name may be cleared in one edit, and retyped in a later one
    sql = """SELECT edit, tackle, before ->> 0, after ->> 0 FROM changes
        WHERE field = 'athlete' AND edit > ? AND before != after ORDER BY edit, rowid"""
    for edit, tackle, before, after in library.run(sql, since):
        if before:
            cleared[tackle] = edit, before
        if after and tackle in cleared:
            successors[cleared.pop(tackle)].append(group_key(after))
    for (edit, name), keys in successors.items():
        [(successor, tackle_count)] = collections.Counter(keys).most_common(1)
        is_similar = bool(difflib.get_close_matches(group_key(name), [successor], cutoff=_MIN_SIMILARITY))
        yield group_key(name), Alias(name, successor, edit, is_certain=tackle_count > 1 or is_similar)


def _match_unlogged_names(library: Library) -> Iterator[tuple[str, Alias]]:
    """Format version 1 did not record renames on the roster. Each left an unlisted row, before that of the new name."""
    logged = library.run("SELECT DISTINCT after ->> 0 FROM changes WHERE field = 'athlete' AND after ->> 0 NOTNULL")
    logged_keys = {group_key(name) for (name,) in logged}
    rows = library.run("SELECT key, name, is_listed FROM athletes ORDER BY id").fetchall()
    for index, (key, name, is_listed) in enumerate(rows):
        if not is_listed and key not in logged_keys:
            later_keys = [row[0] for row in rows[index + 1 :]]
            for successor in difflib.get_close_matches(key, later_keys, n=1, cutoff=_MIN_SIMILARITY):
                yield key, Alias(name, successor, 0, is_certain=True)
