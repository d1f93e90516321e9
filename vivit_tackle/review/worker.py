"""The entry point of the process that ranks and learns for the page. It exits with the server."""

import contextlib
import logging
import multiprocessing
import os
import signal
import threading
from multiprocessing.connection import Connection
from pathlib import Path


def run_worker(connection: Connection, environment: dict[str, str]) -> None:
    """Sends an empty message when it has started, and then runs each task that arrives on `connection`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process of the terminal
    os.environ.update(environment)
    from vivit_tackle import kept, storage
    from vivit_tackle.progress import use_thread_lock_for_bars

    use_thread_lock_for_bars()
    threading.Thread(target=_exit_with_server, daemon=True).start()
    work_directory = Path(environment[kept.FOLDER_VARIABLE]).parent
    with (
        storage.guard_writes(work_directory.stat),  # so that no write re-creates a library that has been moved
        contextlib.suppress(EOFError, ConnectionError),  # the server has exited
    ):
        connection.send_bytes(b"")
        _run_tasks(connection)


def _exit_with_server() -> None:
    server = multiprocessing.parent_process()
    assert server
    server.join()
    os._exit(0)


def _run_tasks(connection: Connection) -> None:
    # These imports take seconds, so they come after SIGINT is ignored.
    import msgspec

    from vivit_tackle import progress
    from vivit_tackle.errors import InputError, TrainingError, explain
    from vivit_tackle.review import tasks
    from vivit_tackle.review.messages import Done, Reply, Said, Task

    lock = threading.Lock()

    def send_reply(reply: Reply) -> None:
        with lock:
            connection.send_bytes(msgspec.json.encode(reply))

    class ForwardingHandler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            send_reply(Said(record.getMessage()))

    progress.log.handlers = [ForwardingHandler()]
    progress.progress_log.disabled = True  # the server logs the task's progress
    while True:
        task = msgspec.json.decode(connection.recv_bytes(), type=Task)
        try:
            for reply in tasks.do(task):
                send_reply(reply)
            send_reply(Done())
        except (InputError, TrainingError, OSError) as error:
            send_reply(Done(explain(error)))
