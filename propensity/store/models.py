"""A product's model versions, and the record of which one is in use."""

from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from propensity.specs.errors import InputError
from propensity.store.layout import Layout
from propensity.store.record import StoredRecord
from propensity.store.secret import workspace_secret
from propensity.tables.atomic import atomic_file, read_json, write_json

CHAMPION = "champion.json"


class ChampionRecord(StoredRecord):
    """champion.json: which version is in use."""

    format: int
    history: list[int]  # the versions that have been champion, ending with the present one
    newest: int  # the newest version at the time that the champion was last chosen


class Versions:
    """models/PRODUCT/v1, v2 and so on. A version is never changed or removed once it is there."""

    def __init__(self, layout: Layout, product: str) -> None:
        self.product = product
        self.folder = layout.models / product
        self._lock: FileLock | None = None
        self._root = layout.root

    @property
    def secret(self) -> bytes:
        return workspace_secret(self._root)

    def numbers(self) -> list[int]:
        return sorted(int(path.name[1:]) for path in self.folder.glob("v*") if path.name[1:].isdecimal())

    def parse(self, given: int | str) -> int:
        """The number of a saved version, typed as 2 or v2."""
        number = str(given).lower().removeprefix("v")
        if not number.isdecimal() or int(number) not in self.numbers():
            saved = ", ".join(map(str, self.numbers())) or "none"
            raise InputError(f'"{self.product}" has no version {given}. It has: {saved}.')
        return int(number)

    def path(self, number: int) -> Path:
        return self.folder / f"v{number}"

    def lock(self) -> FileLock:
        """Held from adding a version until the champion is settled. Its holder may take it again."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self._lock = self._lock or FileLock(self.folder / ".lock")
        return self._lock

    def next_number(self) -> int:
        return max(self.numbers(), default=0) + 1

    def add(self, write: Callable[[Path], None]) -> int:
        number = self.next_number()
        with atomic_file(self.path(number)) as draft:
            write(draft)
        return number

    def champion_record(self) -> ChampionRecord:
        try:
            return ChampionRecord.model_validate(read_json(self.folder / CHAMPION))
        except FileNotFoundError:
            return ChampionRecord(format=1, history=[], newest=0)
        except ValueError:
            raise InputError(
                f"models/{self.product}/{CHAMPION}: is damaged. Restore it, or delete it and build the product again."
            ) from None

    def history(self) -> list[int]:
        return self.champion_record().history

    def champion(self) -> int | None:
        return next(reversed(self.history()), None)

    def require_champion(self) -> int:
        number = self.champion()
        if number is None:
            raise InputError(f'"{self.product}" has no model yet. Run `propensity build {self.product}` first.')
        return number

    def set_history(self, history: list[int]) -> None:
        record = ChampionRecord(format=1, history=history, newest=max(self.numbers()))
        write_json(self.folder / CHAMPION, record.to_dict())

    def promote(self, number: int) -> None:
        self.set_history([*self.history(), number])
