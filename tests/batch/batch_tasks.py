"""A command for the batch tests, whose task acts on the input's name. Run it as a script."""

import os
import signal
import time

from pcctool.batch import Command, Result
from pcctool.cli import app, main
from pcctool.cli.shared import file_command


class Task:
    """Counts its calls, as a task holds its model. Files beside the input let a test see and steer it."""

    calls = 0

    def __call__(self, source):
        self.calls += 1
        path = source.path
        first_try = not (seen := path.with_suffix(".seen")).exists()
        seen.with_suffix(".new").write_text(str(os.getpid()))
        seen.with_suffix(".new").replace(seen)
        if "fatal" in path.name or ("unlucky" in path.name and first_try):
            os.kill(os.getpid(), signal.SIGKILL)
        if "slow" in path.name and first_try:
            time.sleep(120)
        if "bug" in path.name:
            raise ZeroDivisionError("oops")
        if "noisy" in path.name:
            print("noise from a library")
        facts = {"pid": os.getpid(), "calls": self.calls}
        return Result(source.content, "copied", facts)

    def together(self, sources):
        if any("bug" in source.path.name for source in sources):
            raise ZeroDivisionError("oops")
        return [Result(self(source).content, "copied", {"group": len(sources)}) for source in sources]


@app.command()
@file_command(writes_clouds=True)
def copy(group: int = 1) -> Command:
    from batch_tasks import Task  # by a name that workers can import

    return Command(task := Task(), marker=".copied", adds_fields=True, together=task.together, group_size=group)


if __name__ == "__main__":
    main()
