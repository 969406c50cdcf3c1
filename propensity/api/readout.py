"""`readout`: a campaign, or an experiment from a table, against its control group."""

from collections.abc import Callable
from pathlib import Path

from propensity.api.results import ExperimentReadout, Readout
from propensity.campaign.experiment import read_experiment
from propensity.campaign.readout import read_out
from propensity.reporting.campaign import readout_verdict, write_readout_report
from propensity.reporting.pages import write_index
from propensity.specs.errors import InputError
from propensity.specs.source import Place
from propensity.store.layout import Layout
from propensity.store.ledger import Ledger
from propensity.tables.files import open_files
from propensity.tables.typed import TypedReader
from propensity.targeting.candidates.source import CandidateSource
from propensity.warehouse.warehouse import Warehouse


def read_campaign(root: Path, name: str, outcomes: CandidateSource, progress: Callable[[str], None]) -> Readout:
    layout = Layout(root)
    campaign = Ledger(layout).committed(name)
    if campaign is None:
        raise InputError(
            f'The campaign "{name}" is not committed, so nobody is known to have been contacted. Run it with --commit.'
        )
    progress("reading the outcomes")
    with Warehouse(layout) as warehouse:
        figures = read_out(warehouse, campaign)
    report = write_readout_report(layout, campaign.record.campaign, figures)
    write_index(layout)
    return Readout(campaign=name, verdict=readout_verdict(figures), report=report, **vars(figures))


def read_table(
    root: Path, who: CandidateSource, arm: str | None, control: str | None, outcome: str | None, stratum: str | None
) -> ExperimentReadout:
    if who.table is None or arm is None or control is None or outcome is None:
        raise InputError("Name a campaign, or give all of --table FILE --arm COLUMN --control VALUE --outcome COLUMN.")
    place = Place.model_construct(path=str(who.table), **who.dialect.model_dump(exclude_unset=True))
    return ExperimentReadout(**read_experiment(TypedReader(open_files(place, root), place), arm, control, outcome))
