"""The chart library and an empty MLflow database, made on another core while a workspace's first model trains.

Each takes seconds and holds Python's lock, so a thread would gain nothing. If the process fails, they are made when
they are needed, and any error is reported then.
"""

import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock

from propensity.reporting.pages import chart_library_path
from propensity.store.layout import Layout
from propensity.tables.atomic import atomic_file
from propensity.tables.threads import cores
from propensity.tracking import first_files_script
from propensity.tracking.runs import is_on
from propensity.tracking.store import Destination


class FirstFiles(ExitStack):
    """Nothing reaches the workspace before `collect`, so a build that fails leaves none of them."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self._layout = layout
        self._process: subprocess.Popen[bytes] | None = None
        self._drafts: dict[Path, Path] = {}  # by where each belongs

    def start(self) -> None:
        destination = Destination.of(self._layout)
        wanted = [chart_library_path(self._layout)]
        if is_on(self._layout) and destination.is_local:
            wanted.append(destination.database)
        missing = [path for path in wanted if not path.exists()]
        if not missing or cores() == 1:
            return
        with suppress(OSError):
            folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
            self._drafts = {path: folder / path.name for path in missing}
            command: list[str | Path] = [sys.executable, "-P", first_files_script.__file__, *self._drafts.values()]
            silent = subprocess.DEVNULL
            self._process = self.enter_context(subprocess.Popen(command, stdin=silent, stdout=silent, stderr=silent))
            self.callback(self._process.kill)

    def collect(self) -> None:
        """Wait for them, and put in place those that nobody else has made meanwhile."""
        if self._process is None or self._process.wait():
            return
        self._process = None
        for target, draft in self._drafts.items():
            with suppress(OSError), ExitStack() as stack:
                destination = Destination.of(self._layout)
                if target == destination.database:
                    stack.enter_context(FileLock(destination.lock_file))
                if not target.exists():
                    shutil.copyfile(draft, stack.enter_context(atomic_file(target)))
