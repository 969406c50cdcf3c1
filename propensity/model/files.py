"""A model as a folder of JSON and plain arrays. Opening one runs no code."""

import hashlib
import io
import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from propensity.evaluation.cutoffs import CutoffCurve
from propensity.evaluation.levels import Movement
from propensity.model.calibration import Calibration
from propensity.model.ensemble import Ensemble
from propensity.model.evidence import Evidence, HeldOut
from propensity.model.features import Feature
from propensity.model.model import Model
from propensity.model.population import Population
from propensity.model.spend import SpendModel
from propensity.specs.errors import InputError
from propensity.store.record import StoredRecord
from propensity.tables.atomic import to_json

if TYPE_CHECKING:
    from propensity.model.record import EvidenceRecord

FORMAT = 2  # it only adds to format 1
MANIFEST = "manifest.json"


class ModelManifest(StoredRecord):
    """manifest.json: what vouches for the other files of a version."""

    format: int
    sha256: dict[str, str] = {}  # by file name; a later format may do without


def save(folder: Path, model: Model, evidence: Evidence) -> None:
    settings = {
        name: getattr(model, name)
        for name in (
            "channel",
            "channels",
            "control",
            "predicts_uplift",
            "customers",
            "dated",
            "date_orders",
            "knows_blank_channel",
            "origins",
            "coverage",
            "goal",
            "is_borrowed",
        )
    }
    contents = {
        "model.json": json.dumps({**settings, "features": [asdict(feature) for feature in model.features]}).encode(),
        "model.npz": _pack(
            ensemble=model.ensemble,
            calibration=model.calibration,
            cutoff=model.cutoff_curve,
            channel=model.channel_curve,
            movement=model.movement,
            population=model.population,
            spend=model.spend,
        ),
        "evidence.json": to_json(evidence.record.to_dict()).encode(),
        "evidence.npz": _pack(held_out=evidence.held_out, cutoff=evidence.cutoff_curve),
    }
    folder.mkdir()
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    (folder / MANIFEST).write_bytes(to_json(ModelManifest(format=FORMAT, sha256=checksums).to_dict()).encode())


def load_model(folder: Path) -> Model:
    settings = json.loads(_read(folder, "model.json"))
    arrays = _unpack(_read(folder, "model.npz"))
    return Model(
        [Feature(**feature) for feature in settings.pop("features")],
        Ensemble(**arrays["ensemble"]),
        Calibration(**arrays["calibration"]),
        CutoffCurve(**arrays["cutoff"]),
        CutoffCurve(**arrays["channel"]),
        movement=Movement(**_plain(arrays.get("movement", {}))),
        population=Population(**_plain(arrays["population"])) if "population" in arrays else None,
        spend=SpendModel.from_arrays(**arrays["spend"]) if "spend" in arrays else None,
        bin_shares=_bin_shares(folder),
        **settings,
    )


def _bin_shares(folder: Path) -> dict[str, list[float]]:
    """Reasons compare a customer with these. Scoring must not stop for the want of them."""
    with suppress(InputError):
        return json.loads(_read(folder, "evidence.json"))["profile"]["features"]
    return {}


def load_record(folder: Path) -> EvidenceRecord:
    from propensity.model.record import EvidenceRecord  # scoring never needs it

    return EvidenceRecord.model_validate_json(_read(folder, "evidence.json"))


def load_evidence(folder: Path) -> Evidence:
    arrays = _unpack(_read(folder, "evidence.npz"))
    return Evidence(HeldOut(**arrays["held_out"]), CutoffCurve(**arrays["cutoff"]), load_record(folder))


def _pack(**parts: Any) -> bytes:
    packed = io.BytesIO()
    arrays: dict[str, Any] = {}
    for part, value in parts.items():
        if value is not None:
            arrays |= {f"{part}.{name}": array for name, array in value.arrays().items()}
    np.savez_compressed(packed, **arrays)
    return packed.getvalue()


def _unpack(content: bytes) -> dict[str, dict[str, Any]]:
    parts: dict[str, dict[str, Any]] = {}
    for key, array in np.load(io.BytesIO(content), allow_pickle=False).items():
        part, name = key.split(".")
        parts.setdefault(part, {})[name] = array
    return parts


def _plain(arrays: dict[str, Any]) -> dict[str, Any]:
    """With single numbers as Python's own."""
    return {name: array if array.ndim else array.item() for name, array in arrays.items()}


def _read(folder: Path, name: str) -> bytes:
    where = "/".join(folder.parts[-3:])
    remedy = "Restore the folder from a backup, or build the product again."
    try:
        manifest = ModelManifest.model_validate_json((folder / MANIFEST).read_bytes())
        if manifest.format > FORMAT:
            raise InputError(
                f"{where}: is in model format {manifest.format}, newer than this release reads ({FORMAT}). "
                "Upgrade propensity."
            )
        expected = manifest.sha256[name]
    except FileNotFoundError, ValueError, KeyError:
        raise InputError(f"{where}/{MANIFEST}: is missing or damaged. {remedy}") from None
    content = (folder / name).read_bytes() if (folder / name).is_file() else b""
    if hashlib.sha256(content).hexdigest() != expected:
        raise InputError(f"{where}/{name}: is missing, cut short or altered. {remedy}")
    return content


def is_whole(folder: Path) -> bool:
    try:
        return all(_read(folder, name) for name in ("model.json", "model.npz", "evidence.json", "evidence.npz"))
    except InputError:
        return False
