"""A model as MLflow loads it: its own folder and the terms of its offer, with no pickle."""

import shutil
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from propensity.model.cut_model import make_cut_model
from propensity.model.files import load_model
from propensity.model.model import Model
from propensity.scoring.population import Population
from propensity.scoring.scores import Tally, stream_scores
from propensity.specs.company import Company
from propensity.specs.product import Product
from propensity.specs.source import Place
from propensity.tables import codes
from propensity.tables.atomic import read_json, write_json
from propensity.tables.memory import MemoryTable
from propensity.tables.typed import TypedReader

TERMS = "terms.json"


def pack(folder: Path, version: Path, name: str, product: Product, company: Company) -> dict[str, Any]:
    """Only what scoring needs: a source's url may hold a password."""
    shutil.copytree(version, folder, ignore=shutil.ignore_patterns("evidence.*"))
    table = product.table
    terms = {
        "name": name,
        "product": product.model_dump(
            mode="json", include={"channels", "cutoff", "margin", "cost", "objective"}, exclude_unset=True
        ),
        "channels": {channel: spec and {"cost": spec.cost} for channel, spec in company.channels.items()},
        "ids": [table.id] if table and table.id else company.customer_id,
        "date": table.date if table else "date",
        "missing": table.missing if table else {},
    }
    write_json(folder / TERMS, terms)
    return terms


def signature(model: Model, terms: dict[str, Any]) -> Any:
    """Any type is let in: MLflow would refuse whole numbers for a double, and we type the cells ourselves."""
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, ColSpec, Schema

    needed = dict.fromkeys(
        name for feature in model.features for name in feature.mix or [feature.name] if name != model.channel
    )
    optional = [name for name in (*terms["ids"], model.channel, terms["date"]) if name and name not in needed]
    inputs: list[Any] = [ColSpec(AnyType(), name, required=name in needed) for name in (*needed, *optional)]
    outputs = {"product": "string", "channel": "string", "probability": "double", "selected": "boolean"}
    outputs |= {"uplift": "double"} if model.predicts_uplift else {}
    return ModelSignature(
        Schema(inputs), Schema([ColSpec(kind, name, required=name != "channel") for name, kind in outputs.items()])
    )


class Scorer:
    def __init__(self, folder: Path) -> None:
        self._terms = terms = read_json(folder / TERMS)
        product, company = (
            Product.model_validate(terms["product"]),
            Company.model_validate({"channels": terms["channels"]}),
        )
        self._cut_model = make_cut_model(terms["name"], 0, load_model(folder), product, company)

    def predict(self, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """The rows that `score --table` would write."""
        frame = model_input.infer_objects()
        mixed = [name for name in frame if frame[name].dtype == object]
        table = MemoryTable(
            "The input", pa.Table.from_pandas(frame.astype(dict.fromkeys(mixed, "string")), preserve_index=False)
        )
        ids = self._terms["ids"] if all(map(table.lookup, self._terms["ids"])) else []
        reader = TypedReader(table, Place.model_construct(missing=self._terms["missing"]))
        population = Population(reader, self._cut_model.model, ids, self._terms["date"], may_be_empty=True)
        scores = pa.concat_tables(stream_scores(self._cut_model, population, Tally(self._cut_model.name)))
        return pa.table([codes.plain(column) for column in scores.columns], scores.column_names).to_pandas()


def _load_pyfunc(path: str) -> Scorer:
    """MLflow looks for this name."""
    return Scorer(Path(path))
