"""A worker process: pickled units arrive on standard input and pickled outcomes leave on standard output."""

import os
import pickle
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from queue import SimpleQueue
from typing import BinaryIO

from pcctool.batch.command import Unit
from pcctool.batch.pipeline import grouped, overlap
from pcctool.runtime.interpreter import spare_collections
from pcctool.runtime.jit import on_first_compilation

COMPILING = "compiling"  # sent in place of an outcome


def serve() -> None:
    """Work until standard input closes."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not land among the replies
    # On Windows, loading NumPy's libraries looks at descriptor 0, and waits for ever if a thread is reading that pipe.
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    lock = threading.Lock()

    def reply(message: object) -> None:
        with lock:
            replies.write(pickle.dumps(message))
            replies.flush()

    spare_collections()
    on_first_compilation(lambda: reply(COMPILING))
    command, options = pickle.load(requests)
    units: SimpleQueue[Unit] = SimpleQueue()
    threading.Thread(target=_receive, args=(requests, units), daemon=True).start()
    for _ in overlap(command, options, _arrivals(units, command.group_size), reply):
        sys.stdout.flush()


def _arrivals(units: SimpleQueue[Unit], most: int) -> Iterator[list[Unit]]:
    """Wait for a unit, and group it with those that are there already."""
    while True:
        first = units.get()
        yield from grouped([first, *(units.get() for _ in range(min(units.qsize(), most - 1)))], most)


def _receive(requests: BinaryIO, units: SimpleQueue[Unit]) -> None:
    try:
        while True:
            units.put(pickle.load(requests))
    finally:
        os._exit(0)  # the parent has finished or was killed; an output being written has no name yet
