"""The faults that a user can mend, and the wording of their messages. Only this module spells a flag."""

import difflib
import os
import shlex
import subprocess
from collections.abc import Iterable, Sequence

in_shell = False  # the command line sets it while a command runs


class InputError(ValueError):
    """A file, an argument or a setting is wrong. The message says where, and how to mend it."""


class TrainingError(RuntimeError):
    """A trial could not go on. The message says what to change."""


class Terminated(BaseException):
    """SIGTERM stopped a trial, as KeyboardInterrupt says that Ctrl-C did."""


def explain(error: Exception) -> str:
    """One line for a user. The system's own errors come without their number."""
    if isinstance(error, OSError):
        return f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}."
    return str(error)


def refuse(problems: Sequence[str]) -> None:
    """Raises one error that lists all the problems, if there are any."""
    if len(problems) == 1:
        raise InputError(problems[0])
    if problems:
        raise InputError("\n  ".join([f"{len(problems)} problems:", *problems]))


def some(items: Sequence[str], most: int = 5) -> str:
    """The first few items and a count of the rest, for a message."""
    rest = len(items) - most
    return "; ".join(items[:most]) + (f"; and {rest} more" if rest > 0 else "")


def suggest(typed: str, known: Iterable[str]) -> str:
    """A sentence that names what a mistyped word may have meant, or nothing."""
    close = difflib.get_close_matches(typed, known, n=1)
    return f" Did you mean {close[0]}?" if close else ""


def option(name: str, value: object = None) -> str:
    """Names an argument, such as `out`, as the reader gives it: as a flag in a shell, or as a keyword in Python."""
    if in_shell:
        return f"--{name}" if value is None else f"--{name}={value}"
    return f"`{name}`" if value is None else f"{name}={_plain(value)!r}"


def setting(key: str, value: object = None) -> str:
    """Names a change to a config, such as `epochs`, in the same way."""
    if in_shell:
        return option(f"config.{key}", value)
    return f"overrides[{key!r}]" if value is None else option("overrides", {key: _plain(value)})


def command(name: str, **arguments: object) -> str:
    """A command line to copy, quoted for the user's shell."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(["vivit-tackle", name, *(f"--{flag}={value}" for flag, value in arguments.items())])


def _plain(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value
