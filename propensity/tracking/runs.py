"""Keeping MLflow in step with the workspace. The workspace is the record; MLflow follows it.

A receipt for each product says how far MLflow has got, so that finding nothing to do does not cost importing MLflow.
"""

import os
import re
import warnings
from contextlib import suppress
from pathlib import Path

from propensity.specs.errors import InputError, shorten
from propensity.store.layout import Layout
from propensity.store.models import Versions
from propensity.store.record import StoredRecord
from propensity.tables.atomic import read_json, write_json
from propensity.tracking.store import Destination, connected


class Receipt(StoredRecord):
    """The last attempt to update MLflow for one product."""

    destination: str = ""
    registered_name: str | None = None
    versions: list[int] = []  # the champion and the newest; empty until the attempt has ended
    succeeded: bool = False


def track(layout: Layout, name: str, built: int | None = None) -> list[str]:
    """Make sure that MLflow has the version just built, the newest and the champion, and the alias. Returns any warning."""
    if not is_on(layout):
        return []
    from propensity.tracking.recording import record_versions
    from propensity.tracking.registered import claim_name, usual_name

    versions = Versions(layout, name)
    destination = Destination.of(layout)
    last = _read_receipt(layout, name)
    registered_name = last.registered_name if last.destination == destination.key else None

    def write_receipt(numbers: list[int], succeeded: bool) -> None:
        receipt = Receipt(
            destination=destination.key, registered_name=registered_name, versions=numbers, succeeded=succeeded
        )
        write_json(_receipts(layout) / f"{name}.json", receipt.to_dict())

    notes: list[str] = []
    try:
        write_receipt([], succeeded=False)
        usual = usual_name(destination, name)
        with warnings.catch_warnings(action="ignore"), connected(destination, notes) as (client, experiment):
            registered_name = claim_name(client, destination, versions, registered_name)
            champion, newest = _champion_and_newest(versions)
            numbers = sorted({champion, built or champion, newest})
            record_versions(client, experiment, layout, versions, registered_name, numbers, champion)
            write_receipt([champion, newest], succeeded=True)
    except Exception as error:  # whatever goes wrong there, the model is safe here
        with suppress(OSError, InputError):
            write_receipt(_champion_and_newest(versions), succeeded=False)
        cause = shorten(re.sub(r"//[^/\s]*@", "//***@", " ".join(str(error).split())), 160)
        advice = "The model is saved, and the next build or promotion catches MLflow up."
        return [*notes, f"MLflow was not updated ({cause}). {advice}"]
    if registered_name != usual:
        notes.append(
            f'In MLflow, "{usual}" belongs to another workspace, so load this one\'s model as '
            f"models:/{registered_name}@champion. To choose the name, set `prefix:` under `mlflow:` in propensity.yaml."
        )
    return notes


def is_behind(layout: Layout, name: str) -> bool:
    """Whether MLflow may lack the product's champion or its newest version."""
    if not is_on(layout):
        return False
    destination = Destination.of(layout)
    receipt = _read_receipt(layout, name)
    if destination.is_local and not destination.database.exists():
        return True
    is_current = receipt.versions == _champion_and_newest(Versions(layout, name))
    return not (receipt.succeeded and receipt.destination == destination.key and is_current)


def finish_interrupted(root: Path) -> list[str]:
    """Do what a killed command left undone. A failure that was reported waits for the next build or promotion."""
    layout = Layout(root)
    notes = []
    for path in sorted(_receipts(layout).glob("*.json")):
        name = path.stem
        with suppress(InputError, OSError):  # for the commands that need this product to report
            receipt = _read_receipt(layout, name)
            if receipt.versions == _champion_and_newest(Versions(layout, name)):
                continue
            if receipt.destination == Destination.of(layout).key:
                notes += track(layout, name)
                if is_behind(layout, name):
                    break
    return notes


def is_on(layout: Layout) -> bool:
    return os.environ.get("PROPENSITY_TRACKING", "").lower() != "off" and layout.company.tracking


def _champion_and_newest(versions: Versions) -> list[int]:
    return [versions.require_champion(), *versions.numbers()[-1:]]


def _receipts(layout: Layout) -> Path:
    return layout.cache / "mlflow"


def _read_receipt(layout: Layout, name: str) -> Receipt:
    try:
        return Receipt.model_validate(read_json(_receipts(layout) / f"{name}.json"))
    except OSError, ValueError:
        return Receipt()
