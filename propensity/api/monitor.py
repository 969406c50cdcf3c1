"""`monitor`: each champion's drift and live quality, and what to do about it."""

from collections.abc import Callable
from pathlib import Path

from propensity.api.build import Builder, current_summary
from propensity.api.results import Monitoring, ProductHealth
from propensity.monitoring.checkup import Champion, check_champions
from propensity.monitoring.remedies import recalibrate
from propensity.monitoring.verdict import RECALIBRATE, RETRAIN, ranking_has_decayed
from propensity.reporting.pages import write_index, write_with_json
from propensity.specs.errors import InputError
from propensity.store.layout import Layout
from propensity.store.models import Versions
from propensity.targeting.source import CandidateSource
from propensity.tracking.runs import track
from propensity.warehouse.warehouse import Warehouse


def monitor(
    root: Path, wanted: tuple[str, ...], who: CandidateSource, retrain: bool, progress: Callable[[str], None]
) -> Monitoring:
    layout = Layout(root)
    names = [name for name in layout.product_names(wanted) if wanted or Versions(layout, name).champion()]
    if not names:
        raise InputError("No product has a model yet. Run `propensity build` first.")
    champions = [Champion.load(layout, name) for name in names]
    products = []
    with Warehouse(layout) as warehouse:
        day, checkups = check_champions(warehouse, champions, who, progress)
        since = {
            c.champion.name: c.live_rows.first_day for c in checkups if c.live_rows and ranking_has_decayed(c.live)
        }
        decayed = [c.champion.name for c in checkups if retrain and c.verdict == RETRAIN]
        rebuilt = {b.product: b for b in Builder(warehouse, progress, since).run(decayed, force=False, alone=False)}
        for c in checkups:
            name = c.champion.name
            health = ProductHealth(name, c.champion.cut_model.version, c.verdict, c.reasons, c.drift, c.live)
            products.append(health)
            if retrain and c.verdict == RECALIBRATE:
                changed, health.action = recalibrate(layout, c)
                if changed:
                    current_summary(layout, name, progress)
                    health.action = " ".join([health.action, *track(layout, name)])
            elif built := rebuilt.get(name):
                health.failed = built.status == "failed"
                health.action = built.error or (
                    f"Retrained. {built.decision}" if built.decision else "There is no new data to retrain on."
                )
    result = Monitoring(str(day), products, layout.reports / "monitor.html")
    write_with_json(
        layout, result.report, "monitor.html", {"date": result.date, "products": [vars(each) for each in products]}
    )
    write_index(layout)
    return result
