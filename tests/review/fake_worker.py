"""A worker whose task never ends. It starts quickly, since it does not import JAX."""

import json
import os
import threading
from pathlib import Path

from vivit_tackle import locks
from vivit_tackle.review import worker


def run_blocked_worker(connection, environment):
    """Locks the task's `checkpoint` path, replies with its process id, and blocks."""

    def run_tasks(connection):
        with locks.hold(Path(json.loads(connection.recv_bytes())["checkpoint"])):
            connection.send_bytes(json.dumps({"type": "Said", "text": str(os.getpid())}).encode())
            threading.Event().wait()

    worker._run_tasks = run_tasks
    worker.run_worker(connection, environment)
