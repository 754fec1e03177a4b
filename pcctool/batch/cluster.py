"""The same batch on a Dask cluster. Workers open the paths themselves, so those must be on shared storage."""

import functools
import logging
import pickle
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from pcctool.atomic import remove_drafts
from pcctool.batch.command import Command, Outcome, Unit
from pcctool.batch.pipeline import process
from pcctool.errors import PcctoolError, UsageError
from pcctool.formats import WriteOptions

_WAIT_SECONDS = 10
_WINDOW = 1000  # units that the scheduler knows of at one time


def run_on_dask(command: Command, options: WriteOptions, units: Sequence[Unit], address: str) -> Iterator[Outcome]:
    """Yield the outcome of each unit. Dask gives the work of a worker that dies to the others."""
    try:
        import distributed
    except ImportError as error:
        raise UsageError("--scheduler needs Dask; run: pip install 'pcctool[distributed]'") from error

    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    setup = pickle.dumps((command, options))
    with _connect(distributed, address) as client:
        waiting, running, ended = iter(units), {}, distributed.as_completed()

        def submit(count: int) -> None:
            for unit in islice(waiting, count):
                shared = replace(
                    unit, source=str(Path(unit.source).absolute()), target=str(Path(unit.target).absolute())
                )
                future = client.submit(_work, setup, pickle.dumps(shared), key=f"pcctool-{uuid.uuid4().hex}")
                running[future] = unit
                ended.add(future)

        submit(_WINDOW)
        for future in ended:
            unit = running.pop(future)
            try:
                outcome = replace(future.result(), source=unit.source, target=unit.target)
            except Exception as error:
                outcome = Outcome(unit.source, unit.target, "failed", _cause(distributed, error, address))
            future.release()
            yield outcome
            with suppress(Exception):  # a lost scheduler: the units left over are reported below
                submit(1 if client.status == "running" else 0)
        for unit in waiting:
            yield Outcome(unit.source, unit.target, "failed", _lost(address))
    remove_drafts(Path(unit.target) for unit in units)


def _connect(distributed: Any, address: str) -> Any:
    try:
        client = distributed.Client(address, timeout=_WAIT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise UsageError(f"--scheduler {address} is not an address ({error}); give tcp://HOST:PORT") from error
    except OSError as error:
        raise PcctoolError(f"no Dask scheduler answers at {address}; start one with `dask scheduler`") from error
    try:
        client.wait_for_workers(1, timeout=3 * _WAIT_SECONDS)
    except TimeoutError as error:
        client.close()
        raise PcctoolError(f"the scheduler has no workers; start some with `dask worker {address}`") from error
    return client


def _work(setup: bytes, message: bytes) -> Outcome:
    command, options = _unpickle(setup)
    unit: Unit = pickle.loads(message)
    if not Path(unit.source).exists():
        cause = f"the worker cannot see {unit.source}; put it on storage that all machines mount at the same path"
        return Outcome(unit.source, unit.target, "failed", cause)
    return process(command, options, replace(unit, rerun=True))


@functools.lru_cache(maxsize=1)
def _unpickle(setup: bytes) -> tuple[Command, WriteOptions]:
    """One task object serves all of a worker's units, and with it the model that it has loaded."""
    return pickle.loads(setup)


def _cause(distributed: Any, error: Exception, address: str) -> str:
    if isinstance(error, distributed.KilledWorker):
        return "every worker that tried it died, perhaps for lack of memory; try the file alone"
    if isinstance(error, ImportError):
        return f"a worker lacks a module ({error}); install the same version of pcctool on every machine"
    return f"{_lost(address)} ({type(error).__name__})"


def _lost(address: str) -> str:
    return f"the cluster at {address} did not finish it; check the scheduler, then run again with --skip-existing"
