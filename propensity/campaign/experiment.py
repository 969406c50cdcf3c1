"""An experiment that was run elsewhere, read from one table."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from propensity.campaign.figures import MISMATCH, ArmComparison, conclude, uplift_figures
from propensity.dataset.target import outcomes
from propensity.evaluation.experiments import mean_difference, rate_difference, share_p_value
from propensity.specs.errors import InputError, listing, suggestion
from propensity.tables import codes
from propensity.tables.typed import TypedReader

MOST_ARMS = 100


def read_experiment(reader: TypedReader, arm: str, control: str, outcome: str) -> dict[str, Any]:
    table = reader.table
    arm, outcome = table.find(arm, "--arm"), table.find(outcome, "--outcome")
    cells = table.read(list(dict.fromkeys([arm, outcome])))
    is_yes_or_no = {*pc.unique(outcomes(cells[outcome])).drop_null().to_pylist()} <= {"yes", "no"}
    values = reader.numbers(outcome, cells[outcome]).to_numpy(zero_copy_only=False).astype(float)
    keys, texts = codes.code_keys(cells[arm]), codes.as_text(cells[arm])
    groups = {
        texts[pc.index(keys, key).as_py()].as_py(): key
        for key in pc.unique(keys).drop_null().to_pylist()[: MOST_ARMS + 1]
    }
    base = next((name for name, key in groups.items() if key == codes.keys_of([control])[0]), None)
    if base is None:
        raise InputError(f'{table.name}: no row has "{control}" in "{arm}". {suggestion(control, groups)}')
    if not 2 <= len(groups) <= MOST_ARMS:
        raise InputError(
            f'{table.name}: "{arm}" holds {listing(groups)}. Name the column with the control and the other arms.'
        )
    known, warnings = np.isfinite(values), list(table.notes)
    if left_out := int((~known | np.asarray(keys.is_null())).sum()):
        warnings.append(
            f"{left_out:,} rows have no arm or no outcome, and were left out. If empty means none, fill in 0 first."
        )
    by_arm = {
        name: values[known & np.asarray(pc.equal(keys, key).fill_null(False))] for name, key in sorted(groups.items())
    }
    held = by_arm[base]
    arms: dict[str, ArmComparison] = {}
    for name, group in by_arm.items():
        uplift = 0.0 if name == base else None
        figures = ArmComparison(
            rows=len(group),
            rate=float(group.mean()) if len(group) else None,
            responses=int(np.count_nonzero(group)),
            uplift=uplift,
            uplift_low=uplift,
            uplift_high=uplift,
        )
        if name != base and min(len(group), len(held)) > 1:
            figures["control_responses"] = int(np.count_nonzero(held))
            figures |= uplift_figures(
                rate_difference(group.sum(), len(group), held.sum(), len(held))
                if is_yes_or_no
                else mean_difference(group, held)
            )
            # Arms of nearly one size were surely meant to be equal.
            if (
                0.75 < len(group) / len(held) < 1.33
                and share_p_value(len(group), len(group) + len(held), 0.5) < MISMATCH
            ):
                warnings.append(
                    f'"{name}" has {len(group):,} rows and the control {len(held):,}. If they were meant to be equal, rows were lost.'
                )
        arms[name] = figures
    conclude([figures for name, figures in arms.items() if name != base])
    arms[base]["conclusion"] = "the control"
    return {"outcome_is_money": not is_yes_or_no, "control": base, "arms": arms, "warnings": warnings}
