"""The same batch on a Dask cluster. Workers open the paths themselves, so those must be on shared storage."""

import functools
import logging
import pickle
import uuid
from collections.abc import Iterator, Sequence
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
_LOST = "the cluster did not finish it; check the scheduler, then run again with --skip-existing"
_WINDOW = 1000  # units that the scheduler knows of at one time


def run_on_dask(command: Command, options: WriteOptions, units: Sequence[Unit], address: str) -> Iterator[Outcome]:
    """Yield the outcome of each unit. Dask gives the work of a worker that dies to the others."""
    try:
        import distributed
    except ImportError as error:
        raise UsageError("--scheduler needs Dask; run: pip install 'pcctool[distributed]'") from error

    for name in ("distributed", "distributed.client"):  # they log tracebacks; what matters ends up in an outcome
        logging.getLogger(name).setLevel(logging.CRITICAL)
    setup = pickle.dumps((command, options))
    with _connect(distributed, address) as client:
        suspects = []  # Dask also blames the units that waited on a worker when it died, so these get a turn alone
        for outcome, unit in _map(distributed, client, setup, units):
            if outcome is None:
                suspects.append(unit)
            else:
                yield outcome
        for suspect in suspects:
            ((outcome, unit),) = _map(distributed, client, setup, [suspect])
            yield outcome or _failed(unit, "every worker that tried it died, perhaps for lack of memory; try it alone")
    remove_drafts(Path(unit.target) for unit in units)


def _map(distributed: Any, client: Any, setup: bytes, units: Sequence[Unit]) -> Iterator[tuple[Outcome | None, Unit]]:
    """Yield each unit as it ends, with None for an outcome if Dask gave it up because workers died."""
    waiting, running, ended = iter(units), {}, distributed.as_completed(loop=client.loop)

    def submit(count: int) -> None:
        for unit in islice(waiting, count if client.status == "running" else 0):
            shared = replace(unit, source=str(Path(unit.source).absolute()), target=str(Path(unit.target).absolute()))
            future = client.submit(_work, setup, pickle.dumps(shared), key=f"pcctool-{uuid.uuid4().hex}")
            running[future] = unit
            ended.add(future)

    submit(_WINDOW)
    for future in ended:
        unit = running.pop(future)
        try:
            outcome = _as_named(future.result(), unit)
        except distributed.KilledWorker:
            outcome = None
        except ImportError as error:
            outcome = _failed(unit, f"a worker lacks a module ({error}); install the same pcctool on every machine")
        except Exception:
            outcome = _failed(unit, _LOST)
        future.release()
        yield outcome, unit
        submit(1)
    yield from ((_failed(unit, _LOST), unit) for unit in waiting)


def _as_named(outcome: Outcome, unit: Unit) -> Outcome:
    """Return the outcome with the user's spelling of its paths, which the worker was given in full."""
    facts = outcome.facts
    if isinstance(facts.get("parts"), dict):  # the files of --split
        facts = facts | {"parts": {number: unit.part(int(number)) for number in facts["parts"]}}
    return replace(outcome, source=unit.source, target=unit.target, facts=facts)


def _connect(distributed: Any, address: str) -> Any:
    try:
        distributed.comm.get_address_host_port(address)
    except ValueError as error:
        raise UsageError(f"--scheduler {address} is not an address ({error}); give tcp://HOST:PORT") from error
    try:
        client = distributed.Client(address, timeout=_WAIT_SECONDS, set_as_default=False)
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
        return _failed(unit, cause)
    return process(command, options, replace(unit, rerun=True))


@functools.lru_cache(maxsize=1)
def _unpickle(setup: bytes) -> tuple[Command, WriteOptions]:
    """One task object serves all of a worker's units, and with it the model that it has loaded."""
    return pickle.loads(setup)


def _failed(unit: Unit, cause: str) -> Outcome:
    return Outcome(unit.source, unit.target, "failed", cause)
