"""Run a command in many copies of a workspace, killing each at another step of its writing.

    python crash.py WORKSPACE COPIES ARGUMENT...

Prints the folder of each copy. The libraries are imported once, and each run is a fork.
"""

import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pandas  # noqa: F401
import scipy.optimize  # noqa: F401
from numba.core.registry import cpu_target

import propensity.api.amend
import propensity.api.build
import propensity.api.campaign
import propensity.api.score
from propensity.cli.main import app

WRITES = ("open", "os.rename", "os.mkdir", "os.remove", "os.rmdir", "ctypes.dlopen")


def run(folder, arguments, fatal_step):
    """The number of steps taken, if it lived to count them."""
    counter = folder.with_suffix(".steps")
    if child := os.fork():
        os.waitpid(child, 0)
        return int(counter.read_text()) if counter.exists() else None
    steps = 0

    def watch(event, details):
        nonlocal steps
        is_reading = event == "open" and not details[2] & (os.O_WRONLY | os.O_RDWR)
        if event in WRITES and not is_reading and (event == "ctypes.dlopen" or f"{folder}/" in str(details[0])):
            steps += 1
            if steps == fatal_step:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.stdout = sys.stderr
    sys.addaudithook(watch)
    with suppress(SystemExit):
        app(["-C", str(folder), *arguments])
    counter.write_text(str(steps))
    os._exit(0)


if __name__ == "__main__":
    workspace, copies, arguments = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
    if "build" in arguments:
        import propensity.training.blend  # noqa: F401
    cpu_target.target_context.refresh()  # or each fork would load all of numba again
    steps = run(shutil.copytree(workspace, workspace.with_name("whole")), arguments, None)
    for step in sorted({round(steps * (number + 1) / copies) or 1 for number in range(copies)}):
        copy = shutil.copytree(workspace, workspace.with_name(f"killed at {step}"))
        if run(copy, arguments, step) is None:
            print(copy, flush=True)
