"""A model as MLflow loads it: its own folder and the terms of its offer, with no pickle."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from propensity.audience.eligibility import can_be_owned
from propensity.model.cut_model import make_cut_model
from propensity.model.files import load_model
from propensity.model.model import Model
from propensity.specs.company import Company
from propensity.specs.product import LabelledTable, Product
from propensity.specs.source import Place
from propensity.store.layout import Layout
from propensity.tables import codes
from propensity.tables.atomic import read_json, write_json
from propensity.tables.memory import MemoryTable
from propensity.tables.typed import TypedReader
from propensity.targeting.candidates.batches import BatchReader
from propensity.targeting.candidates.in_file import FileCandidates
from propensity.targeting.delivery.scores_table import ScoresTable
from propensity.targeting.lineup import Offering
from propensity.targeting.pipeline import screen, today
from propensity.targeting.rules import UNCHECKED
from propensity.warehouse.warehouse import Warehouse

TERMS = "terms.json"
# What scoring imports, for an environment in which propensity is not installed.
LIBRARIES = (
    "chardet", "duckdb", "filelock", "joblib", "numba", "numpy", "pandas", "pyarrow", "pydantic", "python-dateutil",
    "pyyaml", "scipy", "sqlglot", "threadpoolctl", "tzdata",
)  # fmt: skip


def pack(folder: Path, version: Path, name: str, product: Product, company: Company) -> dict[str, Any]:
    """Only what scoring needs: a source's url may hold a password."""
    shutil.copytree(version, folder, ignore=shutil.ignore_patterns("evidence.*"))
    table = product.table
    terms = {
        "name": name,
        "product": product.model_dump(
            mode="json",
            include={"goal", "channels", "cutoff", "margin", "save_rate", "cost", "objective", "expect_change"},
            exclude_unset=True,
        ),
        "channels": {channel: spec and {"cost": spec.cost} for channel, spec in company.channels.items()},
        "timezone": company.timezone,
        "ids": [table.id] if table and table.id else company.customer_id,
        "date": table.date if table else "date",
        "missing": table.missing if table else {},
        "outcome": {"target": table.target, "positive": table.positive} if table and not table.other_products else None,
        # The rules need the workspace's files, which a served model does not have.
        "has_rules": bool(
            company.has_contact_rules or product.eligible or can_be_owned(product) or product.goal == "lapse"
        ),
    }
    write_json(folder / TERMS, terms)
    return terms


def signature(model: Model, terms: dict[str, Any]) -> Any:
    """Any type is let in, because MLflow would refuse whole numbers for a double, and we type the cells ourselves.

    Ids and codes are the exception: unless they are declared as text, MLflow reads the 007 of a CSV file as 7.
    """
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, ColSpec, Schema

    needed = dict.fromkeys(
        name for feature in model.features for name in feature.mix or [feature.name] if name != model.channel
    )
    target = terms["outcome"] and terms["outcome"]["target"]
    optional = [name for name in (*terms["ids"], model.channel, terms["date"], target) if name and name not in needed]
    texts = {*terms["ids"], *(feature.name for feature in model.features if _has_codes(feature.levels))}
    inputs: list[Any] = [
        ColSpec("string" if name in texts else AnyType(), name, required=name in needed)
        for name in (*needed, *optional)
    ]
    outputs = {"product": "string", "channel": "string", "probability": "double", "selected": "boolean"}
    outputs |= {"uplift": "double"} if model.predicts_uplift else {}
    outputs |= {"expected_spend": "double"} if isinstance(terms["product"].get("margin"), dict) else {}
    outputs |= {"inside_cutoff": "boolean", "left_off": "string"}
    return ModelSignature(
        Schema(inputs),
        Schema([ColSpec(kind, name, required=name not in ("channel", "left_off")) for name, kind in outputs.items()]),
    )


def _has_codes(levels: list[str]) -> bool:
    """Whether a level would come back as another after being read as a number."""
    numbers = pd.to_numeric(pd.Series(levels, dtype=object), errors="coerce")
    read_back = codes.as_text(pa.array(numbers.astype(float))).to_pylist()
    return any(text not in (None, level) for text, level in zip(read_back, levels, strict=True))


class ServedModel:
    """What MLflow calls to score a data frame."""

    def __init__(self, folder: Path) -> None:
        self._terms = terms = read_json(folder / TERMS)
        product = Product.model_validate(terms["product"])
        company = Company.model_validate({"channels": terms["channels"], "timezone": terms.get("timezone")})
        self._company = company
        cut_model = make_cut_model(terms["name"], 0, load_model(folder), product, company)
        if outcome := terms.get("outcome"):  # so that rows which show a response are left off
            product = product.model_copy(update={"table": LabelledTable.model_construct(**outcome)})
        self._offering = Offering.of(terms["name"], product, company, cut_model)

    def predict(self, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """The rows that `score --table` would write."""
        frame = model_input.infer_objects()
        mixed = [name for name in frame if frame[name].dtype == object]
        table = MemoryTable(
            "The input", pa.Table.from_pandas(frame.astype(dict.fromkeys(mixed, "string")), preserve_index=False)
        )
        ids = self._terms["ids"] if all(map(table.lookup, self._terms["ids"])) else []
        reader = TypedReader(table, Place.model_construct(missing=self._terms["missing"]), self._company.timezone)
        batches = BatchReader(reader, self._offering.scoring_model.model, ids, self._terms["date"], may_be_empty=True)
        with tempfile.TemporaryDirectory() as folder:
            layout = Layout(Path(folder))
            layout.company = self._company
            with Warehouse(layout) as warehouse:
                candidates = FileCandidates(warehouse, self._offering, batches, today(warehouse))
                scores = ScoresTable([screen(candidates, lambda stage: None)]).in_memory()
        frame = pa.table([codes.plain(column) for column in scores.columns], scores.column_names).to_pandas()
        if self._terms.get("has_rules"):
            return frame.assign(selected=False, left_off=frame["left_off"].fillna(UNCHECKED))
        return frame


def _load_pyfunc(path: str) -> ServedModel:
    """MLflow looks for this name."""
    return ServedModel(Path(path))
