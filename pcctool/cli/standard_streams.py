"""Standard streams that are closed, or whose reader goes away."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress


def fill_closed_streams() -> None:
    """Give a stream that the shell closed (`2>&-`) the null device, before a file can take its descriptor.

    Messages are then dropped, input is empty, and results still cannot be written.
    """
    for name, access, mode in (("stdin", os.O_RDONLY, "r"), ("stdout", os.O_RDONLY, "w"), ("stderr", os.O_WRONLY, "w")):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, access)  # the lowest that is free, and so the stream's own
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode, errors="backslashreplace"))


@contextmanager
def flushed_output() -> Iterator[None]:
    """Raise here if standard output cannot be written, and not as the interpreter exits."""
    try:
        yield
    finally:
        sys.stdout.flush()


def drop_unwritten_output() -> None:
    """Keep the interpreter from trying again, and complaining, as it exits."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
