"""Which commands run on a schedule, and what they need."""

import re

from propensity.deploy.argo import DATE, ScheduledJob, resource_name
from propensity.deploy.schedule import argo_schedule
from propensity.specs.deployment import Deployment
from propensity.specs.errors import InputError
from propensity.store.layout import COMPANY_FILE, Layout
from propensity.store.models import Versions


def deployable_products(layout: Layout, wanted: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Those built from logs, and notes on any that are left out or not ready."""
    names = []
    notes = []
    for name in layout.product_names(wanted):
        if "{{" in name or name.startswith("-"):
            raise InputError(f'"{name}" would not survive as an argument in Argo. Rename the product.')
        if layout.product(name).table:
            note = f'"{name}" is built from a table, and has no dated data to score on a schedule.'
            if wanted:
                raise InputError(f"Only products built from logs can be deployed. {note}")
            notes.append(note)
            continue
        names.append(name)
        if not Versions(layout, name).champion():
            notes.append(f'"{name}" has no model yet. Build it before the first run.')
    if not names:
        raise InputError(f"Only products built from logs can be deployed. {notes[0]}")
    return names, notes


def scoring_jobs(settings: Deployment, products: list[str], named: list[str], together: bool) -> list[ScheduledJob]:
    """One for each of the `products`; or `together`, one for those that are `named`, or for all if none is."""
    schedule = argo_schedule(settings.schedule)
    if together:
        return [ScheduledJob(resource_name("scores", " ".join(named) or None), schedule, _scoring_steps(named))]
    return [ScheduledJob(resource_name("score", name), schedule, _scoring_steps([name])) for name in products]


def _scoring_steps(products: list[str]) -> dict[str, list[str]]:
    on_the_day = [*products, "--date", DATE]
    return {
        "check": ["check", *on_the_day],
        "assemble": ["assemble", *on_the_day],
        "score": ["score", *on_the_day, "--assembled"],
    }


def monitoring_job(settings: Deployment, named: list[str]) -> ScheduledJob:
    on_the_day = [*named, "--date", DATE]
    steps = {"check": ["check", *on_the_day], "monitor": ["monitor", *on_the_day, "--retrain"]}
    return ScheduledJob(
        resource_name("monitor", " ".join(named) or None), argo_schedule(settings.monitor_schedule), steps
    )


def secret_variables(layout: Layout) -> list[str]:
    """The name of each ${VARIABLE} in the specs."""
    specs = [
        layout.root / COMPANY_FILE,
        *layout.spec_files("products").values(),
        *layout.spec_files("features").values(),
    ]
    variables = set()
    for path in specs:
        variables.update(re.findall(r"\$\{(\w+)\}", str(layout.document(path).settings)))
    return sorted(variables)
