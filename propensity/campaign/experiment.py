"""An experiment that was run elsewhere, read from one table."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from propensity.campaign.figures import MISMATCH, ArmComparison, conclude, uplift_figures
from propensity.dataset.target import outcomes
from propensity.evaluation.experiments import share_p_value
from propensity.evaluation.strata import ArmOutcomes, comparable, stratified_means, stratified_rates
from propensity.specs.errors import InputError, listing, suggestion
from propensity.tables import codes
from propensity.tables.typed import TypedReader

MOST_ARMS = 100


def read_experiment(reader: TypedReader, arm: str, control: str, outcome: str, stratum: str | None) -> dict[str, Any]:
    table = reader.table
    arm, outcome = table.find(arm, "--arm"), table.find(outcome, "--outcome")
    stratum = table.find(stratum, "--stratum") if stratum else None
    if stratum in (arm, outcome):
        raise InputError(f'{table.name}: "{stratum}" cannot be the stratum too. Name the column of waves or segments.')
    cells = table.read(list(dict.fromkeys([arm, outcome, stratum or arm])))
    is_yes_or_no = {*pc.unique(outcomes(cells[outcome])).drop_null().to_pylist()} <= {"yes", "no"}
    values = reader.numbers(outcome, cells[outcome]).to_numpy(zero_copy_only=False).astype(float)
    keys = codes.code_keys(cells[arm])
    groups, base = _arm_keys(keys, codes.as_text(cells[arm]), control, table.name, arm)
    strata = _numbered(cells[stratum]) if stratum else np.zeros(len(cells), np.int64)

    known, warnings = np.isfinite(values), list(table.notes)
    if left_out := int((~known | np.asarray(keys.is_null())).sum()):
        warnings.append(
            f"{left_out:,} rows have no arm or no outcome, and were left out. If empty means none, fill in 0 first."
        )
    by_arm = {}
    for name, key in sorted(groups.items()):
        rows = known & np.asarray(pc.equal(keys, key).fill_null(False))
        by_arm[name] = ArmOutcomes.of_values(values[rows], strata[rows], int(strata.max()) + 1)

    held = by_arm.pop(base)
    if stratum and held.rows.any() and not any(comparable(group, held).any() for group in by_arm.values()):
        raise InputError(
            f'{table.name}: no value of "{stratum}" has both the control and another arm, so nothing can be compared '
            "within it. Name the column of waves or segments."
        )
    arms = {name: _compare(group, held, is_yes_or_no) for name, group in by_arm.items()}
    conclude(list(arms.values()))
    for name, group in by_arm.items():
        warnings += _check_strata(name, group, held, stratum) if stratum else _check_sizes(name, group, held)
    arms[base] = _described(held) | ArmComparison(uplift=0.0, uplift_low=0.0, uplift_high=0.0, conclusion="the control")
    return {
        "outcome_is_money": not is_yes_or_no,
        "control": base,
        "arms": dict(sorted(arms.items())),
        "warnings": warnings,
    }


def _arm_keys(keys: pa.Array, texts: pa.Array, control: str, where: str, column: str) -> tuple[dict[str, str], str]:
    """Each arm's key by its first spelling, and the control's spelling."""
    distinct = pc.unique(keys).drop_null().to_pylist()[: MOST_ARMS + 1]
    groups = {texts[pc.index(keys, key).as_py()].as_py(): key for key in distinct}
    base = next((name for name, key in groups.items() if key == codes.keys_of([control])[0]), None)
    if base is None:
        raise InputError(f'{where}: no row has "{control}" in "{column}". {suggestion(control, groups)}')
    if not 2 <= len(groups) <= MOST_ARMS:
        raise InputError(
            f'{where}: "{column}" holds {listing(groups)}. Name the column with the control and the other arms.'
        )
    return groups, base


def _numbered(cells: codes.Cells) -> NDArray[np.int64]:
    """Each row's stratum. The rows that have none are one."""
    return np.asarray(codes.code_keys(cells).fill_null("").dictionary_encode().indices, np.int64)


def _described(group: ArmOutcomes) -> ArmComparison:
    rows = int(group.rows.sum())
    rate = float(group.rows @ group.means) / rows if rows else None
    return ArmComparison(
        rows=rows, rate=rate, responses=int(group.responses.sum()), uplift=None, uplift_low=None, uplift_high=None
    )


def _compare(group: ArmOutcomes, held: ArmOutcomes, is_yes_or_no: bool) -> ArmComparison:
    """Each stratum counts as much as it has rows in the arm, so the uplift is that of those who got it."""
    figures = _described(group)
    compared = comparable(group, held)
    if min(group.rows @ compared, held.rows @ compared) < 2:
        return figures
    weights = group.rows * compared
    figures["control_responses"] = int(held.responses @ compared)
    figures["control_rate"] = float(np.average(held.means, weights=weights))
    difference = stratified_rates if is_yes_or_no else stratified_means
    return figures | uplift_figures(difference(group, held, weights))


def _check_strata(name: str, group: ArmOutcomes, held: ArmOutcomes, stratum: str) -> list[str]:
    if alone := int(group.rows[held.rows == 0].sum()):
        return [f'{alone:,} rows of "{name}" have no control with the same "{stratum}", so its uplift leaves them out.']
    return []


def _check_sizes(name: str, group: ArmOutcomes, held: ArmOutcomes) -> list[str]:
    """Arms of nearly one size were surely meant to be equal."""
    rows, controls = int(group.rows.sum()), int(held.rows.sum())
    if 0.75 * controls < rows < 1.33 * controls and share_p_value(rows, rows + controls, 0.5) < MISMATCH:
        return [
            f'"{name}" has {rows:,} rows and the control {controls:,}. If they were meant to be equal, rows were lost.'
        ]
    return []
