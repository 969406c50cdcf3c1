"""`readout`: a campaign, or an experiment from a table, against its control group."""

from collections.abc import Callable
from pathlib import Path

from propensity.api.results import ExperimentReadout, Readout
from propensity.campaign.buyers import listed_buyers, logged_buyers
from propensity.campaign.experiment import read_experiment
from propensity.campaign.readout import read_out
from propensity.reporting.pages import write_index
from propensity.reporting.readout import readout_verdict, write_readout_report
from propensity.specs.errors import InputError
from propensity.store.layout import Layout
from propensity.store.ledger import Ledger
from propensity.tables.files import open_files
from propensity.tables.typed import TypedReader
from propensity.targeting.candidates.source import CandidateSource
from propensity.warehouse.warehouse import Warehouse


def read_campaign(root: Path, name: str, outcomes: CandidateSource, progress: Callable[[str], None]) -> Readout:
    layout = Layout(root)
    campaign = Ledger(layout).require(name)
    progress("reading the outcomes")
    with Warehouse(layout) as warehouse:
        if outcomes.table:
            buyers = listed_buyers(warehouse, campaign, _reader(root, outcomes, layout.company.timezone))
        else:
            buyers = logged_buyers(warehouse, campaign)
        figures = read_out(warehouse, campaign, buyers)
    report = write_readout_report(layout, campaign.record, figures)
    write_index(layout)
    verdict = readout_verdict(campaign.record, figures, layout.company.currency)
    return Readout(campaign=name, verdict=verdict, report=report, **vars(figures))


def read_table(
    root: Path, who: CandidateSource, arm: str | None, control: str | None, outcome: str | None, stratum: str | None
) -> ExperimentReadout:
    if who.table is None or arm is None or control is None or outcome is None:
        raise InputError("Name a campaign, or give all of --table FILE --arm COLUMN --control VALUE --outcome COLUMN.")
    return ExperimentReadout(**read_experiment(_reader(root, who), arm, control, outcome, stratum))


def _reader(root: Path, source: CandidateSource, timezone: str = "UTC") -> TypedReader:
    place = source.file_source()
    return TypedReader(open_files(place, root), place, timezone)
