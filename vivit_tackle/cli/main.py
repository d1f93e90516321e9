"""Picks the command, parses its flags, and turns the faults that a user can mend into one clear message."""

import _thread
import inspect
import logging
import os
import signal
import sys
import textwrap
import threading
from collections.abc import Sequence

import platformdirs
from absl import flags

from vivit_tackle import errors, progress, storage
from vivit_tackle.cli import heap
from vivit_tackle.cli.commands import COMMANDS, EXAMPLES, REPLACED_BY_LIBRARY, Command
from vivit_tackle.cli.flags import FLAGS, define, keywords
from vivit_tackle.errors import InputError, Terminated, TrainingError, explain, suggest

_TRAINING_MODULES = ("array_record", "grain", "tensorboardX", "tensorflow_datasets")
_INTERRUPTED = 130


def main() -> None:
    heap.keep_freed_memory()
    progress.use_thread_lock_for_bars()
    # Before JAX and TFDS load: their C++ logs mean nothing to a user.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    # So that a second command need not compile its steps again.
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(platformdirs.user_cache_path("vivit-tackle") / "compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # a name may not fit the terminal's letters
    sys.unraisablehook = _unraisable
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    status = run(sys.argv[1:])
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if status == _INTERRUPTED and not _has_other_hosts():
        # XLA may still be compiling on another thread, and would crash as Python takes its objects away.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Runs a command line and gives its exit status."""
    for library in ("absl", "huggingface_hub"):
        logging.getLogger(library).setLevel(logging.CRITICAL)  # they log the faults that they also raise
    errors.in_shell = True
    try:
        _dispatch(arguments)
    except (InputError, TrainingError, OSError) as error:
        mend = " Free some space and run the same command again." if storage.is_disk_full(error) else ""
        return _fail(explain(error) + mend)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _TRAINING_MODULES:
            raise
        return _fail(
            f"This command needs the training library {error.name}, which is not installed. Install vivit-tackle "
            "again without --excludes, on Linux, macOS or WSL: Windows has no build of it."
        )
    except (KeyboardInterrupt, Terminated) as stop:
        print("Stopped. Nothing is left half written, and a rerun costs only what is left.", file=sys.stderr)
        return 143 if isinstance(stop, Terminated) else _INTERRUPTED
    finally:
        errors.in_shell = False
    return 0


def _interrupt(*_: object) -> None:
    """An import or JAX's hook on garbage collection may swallow a Ctrl-C, so it comes again until the command ends."""
    again = threading.Timer(3, _thread.interrupt_main)
    again.daemon = True
    again.start()
    raise KeyboardInterrupt


def _has_other_hosts() -> bool:
    """They would take a sudden exit for a fault."""
    distributed = sys.modules.get("jax.distributed")
    return hasattr(distributed, "is_initialized") and distributed.is_initialized()  # type: ignore[union-attr]


def _unraisable(event: sys.UnraisableHookArgs) -> None:
    """When one of Orbax's reads or writes fails, the others complain that nobody is waiting for them."""
    if str(event.exc_value) != "Event loop is closed" and event.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(event)


def _fail(message: str) -> int:
    print(f"Error: {message}", file=sys.stderr)
    return 1


def _dispatch(arguments: Sequence[str]) -> None:
    wants_help = not {"--help", "-h", "help"}.isdisjoint(arguments)
    name = next((argument for argument in arguments if argument not in ("--help", "-h", "help")), None)
    if name is None:
        print(_overview())
        return
    if name not in COMMANDS:
        raise InputError(f"There is no command {name!r}.{suggest(name, COMMANDS)}\n\n{_overview()}")
    command, values = COMMANDS[name], flags.FlagValues()
    define(values, [*command.required, *command.optional], command.config())
    if wants_help:
        print(_help(name, command))
        return

    values.set_gnu_getopt()
    try:
        extra = values([name, *arguments[1:]])[1:]
    except flags.UnrecognizedFlagError as error:
        hint = suggest(f"--{error.flagname}", [f"--{flag}" for flag in values])
        raise InputError(f"{name} has no flag --{error.flagname}.{hint} See: vivit-tackle {name} --help") from error
    except flags.Error as error:
        raise InputError(f"{error}. See: vivit-tackle {name} --help") from error
    if extra:
        raise InputError(
            f"{extra[0]!r} belongs to no flag. Write --flag=value, with quotes around a value that has spaces."
        )
    _check_required(name, command, values)
    options = keywords(values)
    # The review server is mostly idle, and scripts parse the output of --count.
    has_activity = name != "review" and not options.get("count")
    with progress.log_progress(name if has_activity else None):
        command.run(**options)


def _check_required(name: str, command: Command, values: flags.FlagValues) -> None:
    missing = [flag for flag in command.required if not values[flag].value]
    if "library" in values and values["library"].present:
        missing = [flag for flag in missing if flag not in REPLACED_BY_LIBRARY]
    if missing:
        is_replaceable = any(_is_replaced_by_library(command, flag) for flag in missing)
        hint = " --library can replace --labels and --videos." if is_replaceable else ""
        needed = ", ".join(f"--{flag}" for flag in missing)
        raise InputError(f"{name} needs {needed}.{hint} See: vivit-tackle {name} --help")


def _is_replaced_by_library(command: Command, flag: str) -> bool:
    return "library" in command.optional and flag in REPLACED_BY_LIBRARY


def _overview() -> str:
    lines = [f"  {name:14}{(each.run.__doc__ or '').splitlines()[0]}" for name, each in COMMANDS.items()]
    return "\n".join(["Usage: vivit-tackle COMMAND [flags]", "", *lines, "", "Each command has its own --help."])


def _help(name: str, command: Command) -> str:
    lines = [f"Usage: vivit-tackle {name} [flags]", "", inspect.getdoc(command.run) or ""]
    lines += ["", "Example:", f"  vivit-tackle {name} {EXAMPLES[name]}", "", "Flags:"]
    for flag in (*command.required, *command.optional):
        text = command.meanings.get(flag, FLAGS[flag][1])
        if flag in command.required:
            text += " Required without --library." if _is_replaced_by_library(command, flag) else " Required."
        lines.append(textwrap.fill(text, 100, initial_indent=f"  --{flag:16}", subsequent_indent=" " * 20))
    return "\n".join(lines)
