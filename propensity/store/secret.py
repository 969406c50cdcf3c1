"""The workspace's own random key. It is never copied into a model, a report or MLflow."""

import secrets
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from propensity.tables.atomic import write_text


def workspace_secret(root: Path) -> bytes:
    """It is made when first needed. If it is lost, only the comparison with earlier versions is."""
    path, new = root / ".secret", secrets.token_hex(32)
    if not path.is_file():
        with suppress(OSError), FileLock(root / ".secret.lock"):  # a read-only workspace can still be looked at
            if not path.is_file():
                write_text(path, new)
    return path.read_bytes() if path.is_file() else new.encode()
