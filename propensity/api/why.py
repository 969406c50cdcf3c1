"""`why`: one customer's story in a campaign."""

from pathlib import Path

from propensity.api.results import Story
from propensity.campaign.story import customer_fate
from propensity.specs.errors import InputError
from propensity.store.layout import Layout
from propensity.store.ledger import Ledger


def why(root: Path, name: str, id: tuple[str, ...]) -> Story:
    ledger = Ledger(Layout(root))
    campaign = ledger.committed(name) or ledger.draft(name)
    if campaign is None:
        raise InputError(f'The campaign "{name}" has no lists yet. Run `propensity campaign {name}` first.')
    return Story(campaign=name, **vars(customer_fate(campaign, id)))
