"""The chart library and an empty MLflow database, which take seconds to make and are the same for every workspace.

The user's cache folder keeps a copy of each. Those that it lacks are made by another process while the first model
trains; they hold Python's lock, so a thread would gain nothing. If the process fails, they are made when they are
needed, and any error is reported then.
"""

import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from propensity.reporting.pages import chart_library_path
from propensity.store.layout import Layout
from propensity.tables.atomic import atomic_file
from propensity.tracking import first_files_script
from propensity.tracking.runs import is_on
from propensity.tracking.store import Destination


class FirstFiles(ExitStack):
    """Nothing reaches the workspace before `collect`, so a build that fails leaves none of them."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self._layout = layout
        self._process: subprocess.Popen[bytes] | None = None
        self._originals: dict[Path, Path] = {}  # by where each belongs in the workspace
        self._drafts: dict[Path, Path] = {}  # by where each belongs in the user's cache

    def start(self) -> None:
        destination = Destination.of(self._layout)
        library = chart_library_path(self._layout)
        names = {library: library.name}
        if is_on(self._layout) and destination.is_local:
            names[destination.database] = f"mlflow-{version('mlflow')}.db"
        with suppress(OSError, RuntimeError):  # there may be no home folder
            cache = user_cache_path("propensity", appauthor=False)
            self._originals = {path: cache / name for path, name in names.items() if not path.exists()}
            if missing := [path for path in self._originals.values() if not path.exists()]:
                self._start_making(missing)

    def _start_making(self, originals: list[Path]) -> None:
        folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._drafts = {path: folder / path.name for path in originals}
        command: list[str | Path] = [sys.executable, "-P", first_files_script.__file__, *self._drafts.values()]
        silent = subprocess.DEVNULL
        # MLflow writes its working folder into the database, and one workspace should not learn of another.
        process = subprocess.Popen(command, cwd=Path.home(), stdin=silent, stdout=silent, stderr=silent)
        self._process = self.enter_context(process)
        self.callback(process.kill)

    def collect(self) -> None:
        """Wait for them, and put in place those that nobody else has made meanwhile."""
        made = self._drafts if self._process and self._process.wait() == 0 else {}
        for original, draft in made.items():
            _copy(draft, original)
        destination = Destination.of(self._layout)
        for target, original in self._originals.items():
            with suppress(OSError), ExitStack() as stack:
                if target == destination.database:
                    stack.enter_context(FileLock(destination.lock_file))
                _copy(made.get(original, original), target)
        self._originals, self._drafts = {}, {}


def _copy(source: Path, target: Path) -> None:
    with suppress(OSError):
        if not target.exists():
            with atomic_file(target) as draft:
                shutil.copyfile(source, draft)
