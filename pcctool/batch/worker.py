"""A worker process: pickled units arrive on standard input and pickled outcomes leave on standard output."""

import os
import pickle
import sys
import threading
from queue import SimpleQueue
from typing import BinaryIO

from pcctool.batch.command import Unit
from pcctool.batch.pipeline import overlap
from pcctool.jit import on_first_compilation

COMPILING = "compiling"  # sent in place of an outcome


def serve() -> None:
    """Work until standard input closes."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not land among the replies
    lock = threading.Lock()

    def reply(message: object) -> None:
        with lock:
            replies.write(pickle.dumps(message))
            replies.flush()

    on_first_compilation(lambda: reply(COMPILING))
    command, options = pickle.load(requests)
    units: SimpleQueue[Unit] = SimpleQueue()
    threading.Thread(target=_receive, args=(requests, units), daemon=True).start()
    for _ in overlap(command, options, iter(units.get, None), reply):
        sys.stdout.flush()


def _receive(requests: BinaryIO, units: SimpleQueue[Unit]) -> None:
    try:
        while True:
            units.put(pickle.load(requests))
    finally:
        os._exit(0)  # the parent has finished or was killed; an output being written has no name yet
