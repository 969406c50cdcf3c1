"""`readout`: a campaign, or an experiment from a table, against its control group."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from propensity.api.results import ExperimentReadout, Readout
from propensity.campaign.experiment import read_experiment
from propensity.campaign.readout import TOO_FEW, read_out
from propensity.reporting.campaign import write_readout_report
from propensity.reporting.pages import write_index
from propensity.reporting.verdict import percent, points
from propensity.specs.errors import InputError
from propensity.specs.source import Place
from propensity.store.layout import Layout
from propensity.store.ledger import Ledger
from propensity.tables.files import open_files
from propensity.tables.typed import TypedReader
from propensity.targeting.source import CandidateSource
from propensity.warehouse.warehouse import Warehouse


def read_campaign(root: Path, name: str, progress: Callable[[str], None]) -> Readout:
    layout = Layout(root)
    campaign = Ledger(layout).committed(name)
    if campaign is None:
        raise InputError(
            f'The campaign "{name}" is not committed, so nobody is known to have been contacted. Run it with --commit.'
        )
    progress("reading the outcomes")
    with Warehouse(layout) as warehouse:
        found = read_out(warehouse, campaign)
    found = {"campaign": name, "verdict": _verdict(found), **found}
    report = write_readout_report(layout, found)
    write_index(layout)
    return Readout(report=report, **found)


def _verdict(found: dict[str, Any]) -> str:
    if not found["ready"]:
        return (
            f"Not all response windows have closed, and a figure now would be too low. Come back on {found['come_back_on']} "
            "or later, once the purchase log has reached that day."
        )
    overall = found["overall"]
    if overall["conclusion"] == TOO_FEW:
        return (
            f"Too few to tell: {overall['responses']:,} of {overall['rows']:,} contacted and "
            f"{overall['control_responses']:,} of {overall['control_rows']:,} controls bought."
        )
    return (
        f"{overall['conclusion'].capitalize()}: {percent(overall['rate'])} of those contacted bought, against "
        f"{percent(overall['control_rate'])} of the controls. That is {points(overall['uplift'])}, about "
        f"{overall['incremental_sales']:,.0f} extra sales and {overall['incremental_profit']:,.0f} profit."
    )


def read_table(
    root: Path, who: CandidateSource, arm: str | None, control: str | None, outcome: str | None
) -> ExperimentReadout:
    if who.table is None or arm is None or control is None or outcome is None:
        raise InputError("Name a campaign, or give all of --table FILE --arm COLUMN --control VALUE --outcome COLUMN.")
    place = Place.model_construct(path=str(who.table), **who.dialect.model_dump(exclude_unset=True))
    return ExperimentReadout(**read_experiment(TypedReader(open_files(place, root), place), arm, control, outcome))
