"""A product's model versions, and the record of which one is in use."""

from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from propensity.specs.errors import InputError
from propensity.store.layout import Layout
from propensity.tables.atomic import atomic_file, read_json, write_json

CHAMPION = "champion.json"


class Versions:
    """models/PRODUCT/v1, v2 and so on. A version is never changed or removed once it is there."""

    def __init__(self, layout: Layout, product: str) -> None:
        self.product, self.folder = product, layout.models / product

    def numbers(self) -> list[int]:
        return sorted(int(path.name[1:]) for path in self.folder.glob("v*") if path.name[1:].isdecimal())

    def path(self, number: int) -> Path:
        return self.folder / f"v{number}"

    def lock(self) -> FileLock:
        """Held from adding a version until the champion is settled."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / ".lock")

    def add(self, write: Callable[[Path], None]) -> int:
        number = max(self.numbers(), default=0) + 1
        with atomic_file(self.path(number)) as draft:
            write(draft)
        return number

    def history(self) -> list[int]:
        """The versions that have been champion, ending with the present one."""
        try:
            return [int(number) for number in read_json(self.folder / CHAMPION)["history"]]
        except FileNotFoundError:
            return []
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"models/{self.product}/{CHAMPION}: is damaged. Restore it, or delete it and build the product again."
            ) from None

    def newest_seen(self) -> int:
        """The newest version at the time that the champion was last chosen."""
        return int(read_json(self.folder / CHAMPION)["newest"])

    def champion(self) -> int | None:
        return next(reversed(self.history()), None)

    def require_champion(self) -> int:
        number = self.champion()
        if number is None:
            raise InputError(f'"{self.product}" has no model yet. Run `propensity build {self.product}` first.')
        return number

    def set_history(self, history: list[int]) -> None:
        write_json(self.folder / CHAMPION, {"format": 1, "history": history, "newest": max(self.numbers())})

    def promote(self, number: int) -> None:
        self.set_history([*self.history(), number])
