"""Run one command over many files: plan the outputs, then work here, in local processes or on Dask."""

from collections.abc import Callable, Generator

from pcctool.batch.command import Command, Input, Outcome, Result, Settings, StreamReader
from pcctool.batch.pipeline import process_all
from pcctool.batch.plan import Plan, make_plan
from pcctool.runtime.jit import on_first_compilation
from pcctool.runtime.threads import thread_count

__all__ = ["Command", "Input", "Outcome", "Plan", "Result", "Settings", "StreamReader", "make_plan", "run"]


def run(
    command: Command, plan: Plan, settings: Settings, compiling: Callable[[], None]
) -> Generator[Outcome, None, None]:
    """Do the planned work and yield one outcome per input, as each ends. Closing the generator stops the work.

    `compiling` is called when this process or a local worker starts to compile kernels.
    """
    on_first_compilation(compiling)
    yield from plan.settled
    if not plan.units:
        return
    if command.fitted and not settings.scheduler:
        cores = thread_count()
        command = command.fitted(command, len(plan.units), min(settings.jobs or cores, cores))
    little = not command.workers_repaid(plan.units)
    if settings.scheduler:
        from pcctool.batch.cluster import run_on_dask

        yield from run_on_dask(command, settings.write, plan.units, settings.scheduler)
    elif len(plan.units) == 1 or settings.jobs == 1 or plan.uses_pipes or (little and not settings.jobs):
        yield from process_all(command, settings.write, plan.units)
    else:
        from pcctool.batch.pool import run_in_workers

        yield from run_in_workers(command, settings.write, plan.units, settings.jobs, compiling)
