"""Where the copy of a DataFrame lies, and for how long."""

import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from propensity.specs.errors import InputError
from propensity.specs.source import FRAME_FILE
from propensity.store.layout import COMPANY_FILE, Layout
from propensity.store.ledger import Ledger
from propensity.tables.atomic import atomic_file, scratch
from propensity.tables.frames import save_frame


@contextmanager
def passing_copy(layout: Layout, frame: Any) -> Iterator[Path]:
    """A private file that goes afterwards. In the cache, Spark's workers reach it, and after a kill `erase` does."""
    with ExitStack() as cleanup:
        folder = None
        if (layout.root / COMPANY_FILE).is_file() or layout.spec_files("products"):
            with suppress(OSError):  # a read-only workspace can still be scored
                folder = cleanup.enter_context(scratch(layout.cache))
        folder = folder or cleanup.enter_context(scratch(Path(tempfile.gettempdir())))
        save_frame(frame, folder / FRAME_FILE)
        yield folder / FRAME_FILE


@contextmanager
def copy_for_campaign(layout: Layout, frame: Any, campaign: str) -> Iterator[Path]:
    """A file that stays if the campaign is committed from it, since `recheck` reads its columns again.

    It lies in scores/, all of which `erase` cleans.
    """
    folder = layout.scores / "dataframes" / uuid.uuid4().hex
    layout.product_names()  # it must be a workspace
    try:
        with atomic_file(folder / FRAME_FILE) as draft:
            save_frame(frame, draft)
        yield folder / FRAME_FILE
    finally:
        if not _is_recorded(layout, campaign, folder):
            shutil.rmtree(folder, ignore_errors=True)


def _is_recorded(layout: Layout, campaign: str, folder: Path) -> bool:
    with suppress(InputError):
        if committed := Ledger(layout).committed(campaign):
            sources = filter(None, [committed.record.scores, committed.record.spec.get("table")])
            return any(folder.name in Path(source["path"] or "").parts for source in sources)
    return False
