"""`monitor`: each champion's drift and live quality, and what to do about it."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from propensity.api.results import Monitoring, ProductHealth
from propensity.monitoring.checkup import Checkup, check_champions, load_champions
from propensity.monitoring.remedies import Action, apply_remedies
from propensity.reporting.pages import write_index, write_with_json
from propensity.store.layout import Layout
from propensity.targeting.candidates.source import CandidateSource
from propensity.warehouse.warehouse import Warehouse


def monitor(
    root: Path, wanted: tuple[str, ...], source: CandidateSource, retrain: bool, progress: Callable[[str], None]
) -> Monitoring:
    layout = Layout(root)
    champions = load_champions(layout, wanted)
    with Warehouse(layout) as warehouse:
        day, checkups = check_champions(warehouse, champions, source, progress)
        actions = apply_remedies(warehouse, checkups, progress) if retrain else {}
    products = [_health(checkup, actions.get(checkup.champion.name)) for checkup in checkups]
    figures = {"date": str(day), "products": [asdict(health) for health in products]}
    report = write_with_json(layout, layout.reports / "monitor.html", "monitor.html", figures)
    write_index(layout)
    return Monitoring(str(day), products, report)


def _health(checkup: Checkup, action: Action | None) -> ProductHealth:
    return ProductHealth(
        checkup.champion.name,
        checkup.champion.cut_model.version,
        checkup.verdict,
        checkup.reasons,
        drift=checkup.drift.to_dict() if checkup.drift else None,
        live=checkup.live.to_dict() if checkup.live else None,
        action=action.outcome if action else None,
        failed=bool(action and action.failed),
    )
