"""The customers of a committed campaign, so that its rules can be worked out again."""

from contextlib import suppress
from datetime import date

from propensity.audience.draws import keep_shuffled
from propensity.audience.offers import stored_customer
from propensity.audience.people import People
from propensity.specs.campaign import Campaign
from propensity.specs.errors import InputError
from propensity.specs.source import Source
from propensity.store.campaign_folder import StoredCampaign
from propensity.store.campaign_record import AUDIENCE
from propensity.targeting.candidates.customers import CustomerCandidates
from propensity.targeting.candidates.scores_file import customer_file
from propensity.targeting.lineup import Offering
from propensity.targeting.receipts import read_receipt
from propensity.warehouse.logs import day_number
from propensity.warehouse.warehouse import Warehouse


class RecordedCandidates(CustomerCandidates):
    """Everyone whom the campaign considered, under today's specs. They are never scored.

    Products and channels are in the record's order. The rules are those of the campaign's day, or of `day`.
    """

    def __init__(self, warehouse: Warehouse, campaign: StoredCampaign, day: date | None = None) -> None:
        record, layout, engine = campaign.record, warehouse.layout, warehouse.engine
        self.warehouse, self.day = warehouse, day or record.date
        self.id_names, self.channels, self.notes = record.customer_id, record.channels, []
        self.offerings = [
            Offering.of(name, layout.product_terms(name), layout.company, None) for name in record.products
        ]

        key = stored_customer(campaign)
        audience = engine.parquet("audience", [campaign.verified(AUDIENCE)])
        query = f"SELECT DISTINCT {key} AS customer, {day_number(self.day)} AS day FROM {audience} WHERE customer IS NOT NULL"
        everyone = keep_shuffled(engine, "everyone", query)
        self._people = People(f"the campaign {record.campaign}", everyone, day_number(self.day), self.id_names)

        # The file may be gone by now. A rule that needs one of its columns then stops the run, and names the column.
        with suppress(InputError):
            scores = Source.model_validate(record.scores) if record.scores else None
            table = Campaign.model_validate(record.spec).table
            self.customer_file = customer_file(warehouse, self.offerings, table, scores, self.id_names)
            self._set_people(self._people)
            self.judged_earlier = read_receipt(layout, scores) if scores else {}
