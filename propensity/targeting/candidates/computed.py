"""A day's features from the purchase histories, kept as arrays beside the candidates' parts."""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from propensity.affinity.features.coded_log import CodedLog
from propensity.affinity.features.columns import save_columns, saved_column
from propensity.audience.people import People
from propensity.engines.parts import Parts
from propensity.warehouse.histories import Computed


class SavedColumn(BaseModel):
    """Where one feature's values are."""

    model_config = ConfigDict(defer_build=True)

    folder: str
    part_size: int  # its parts are smaller than the candidates' where histories are long
    number: int

    def parts(self, files: Parts) -> Parts:
        return Parts(files.folder / self.folder, files.rows, self.part_size)

    def read(self, files: Parts, span: range) -> NDArray[np.float32]:
        return saved_column(self.parts(files), self.number, span)


class ComputedColumns:
    """Collects the features that a run's products want, so that each is worked out once."""

    def __init__(self) -> None:
        self._by_log: dict[CodedLog, dict[object, tuple[Computed, SavedColumn]]] = {}

    def add(self, log: CodedLog, feature: Computed, files: Parts) -> SavedColumn:
        wanted = self._by_log.setdefault(log, {})
        folder = f"computed{list(self._by_log).index(log)}"
        place = SavedColumn(folder=folder, part_size=min(files.size, log.part_size), number=len(wanted))
        return wanted.setdefault(feature.identity, (feature, place))[1]

    def save(self, people: People, files: Parts) -> None:
        for log, wanted in self._by_log.items():
            features, places = zip(*wanted.values(), strict=True)
            columns = [feature.on_day(people.day) for feature in features]
            save_columns(log, people.relation, people.day, columns, places[0].parts(files))
