"""The typed records read and write the stored formats without loss."""

import json
import shutil
from pathlib import Path

import pytest

from propensity import InputError, Workspace
from propensity.model import files
from propensity.model.record import EvidenceRecord
from propensity.reporting.figures import Summary
from propensity.store.models import ChampionRecord
from propensity.store.record import StoredRecord
from tests.support import metrics_of

RELEASED = Path(__file__).parents[1] / "fixtures" / "format_1"
MODELS = RELEASED / "models" / "offer"


def undeclared_keys(value):
    if isinstance(value, StoredRecord):
        return [*value.model_extra, *undeclared_keys(vars(value))]
    if isinstance(value, dict):
        return undeclared_keys(list(value.values()))
    if isinstance(value, list):
        return [key for item in value for key in undeclared_keys(item)]
    return []


@pytest.mark.parametrize(
    ("kind", "file"),
    [
        (ChampionRecord, "champion.json"),
        (files.ModelManifest, "v1/manifest.json"),
        (EvidenceRecord, "v1/evidence.json"),
    ],
)
def test_a_released_record_is_declared_in_full_and_written_back_as_it_was(kind, file):
    stored = json.loads((MODELS / file).read_bytes())
    record = kind.model_validate(stored)
    assert undeclared_keys(record) == []
    assert record.to_dict() == stored


def test_metrics_json_is_declared_in_full(built):
    summary = Summary.model_validate(metrics_of(built))
    assert undeclared_keys(summary) == []
    assert summary.to_dict() == metrics_of(built)


def test_keys_that_a_later_release_added_are_kept():
    stored = json.loads((MODELS / "v1" / "evidence.json").read_bytes())
    stored["later"] = [1, None]
    stored["calibration"]["later"] = "too"
    record = EvidenceRecord.model_validate(stored)
    assert undeclared_keys(record) == ["later", "later"]
    assert record.model_copy(update={"promoted": False}).to_dict() == stored | {"promoted": False}


@pytest.mark.parametrize("content", ["", "[]", '{"format": 1, "history": "one", "newest": 1}'])
def test_a_damaged_champion_file_is_named(tmp_path, content):
    workspace = Workspace(shutil.copytree(RELEASED, tmp_path / "stored"))
    (workspace.path / "models" / "offer" / "champion.json").write_text(content)
    with pytest.raises(InputError, match=r"models/offer/champion\.json: is damaged"):
        workspace.list_models()


@pytest.mark.parametrize("content", ["{", '{"version": 1}'])
def test_a_damaged_summary_is_worked_out_again(built, content):
    before = metrics_of(built)
    (built.path / "reports" / "offer" / "metrics.json").write_text(content)
    assert built.build().products[0].status == "unchanged"
    assert metrics_of(built) == before
