"""Whether a campaign went out as it was planned, by the contact log and by the sizes of its arms."""

from dataclasses import dataclass, field

from propensity.audience.offers import SENDING_DAYS
from propensity.campaign.figures import MISMATCH
from propensity.engines import sql
from propensity.engines.base import Engine
from propensity.evaluation.experiments import share_p_value
from propensity.specs.errors import InputError
from propensity.store.campaign_record import CampaignRecord
from propensity.tables import codes
from propensity.warehouse.warehouse import Warehouse

# Other sends reach both arms alike, so a campaign shows in the log by how much more of the treated it has.
LEAST_LOGGED = 0.05
# Bounces and a sender's own suppressions take some of every list, but not this much.
MOST_UNLOGGED = 0.25


@dataclass
class Delivery:
    """What the contact log shows of one product's offers."""

    seems_unsent: bool = False
    warnings: list[str] = field(default_factory=list)


def check_delivery(warehouse: Warehouse, offers: str, record: CampaignRecord, name: str) -> Delivery:
    terms, shared = record.products[name], warehouse.company.contacts
    specs = [warehouse.layout.product_terms(name).contacts, shared if shared and shared.product else None]
    try:
        logs = [warehouse.log(spec) for spec in specs if spec]
    except InputError as error:  # the figures need no contact log, so they are still given
        return Delivery(warnings=[f'It is not known who was contacted about "{name}". {error}'])
    if not logs:
        return Delivery()
    closes = terms.last_day(record.day)
    window = f"day >= {record.day} AND day <= {max(closes, record.day + SENDING_DAYS)}"
    keys = codes.keys_of(terms.contact_codes(name))
    contacts = dict.fromkeys(
        f"SELECT customer, day FROM {log.relation} WHERE {log.about(keys)} AND {window}" for log in logs
    )
    first_contacts = f"SELECT customer, MIN(day) AS day FROM ({' UNION ALL '.join(contacts)}) AS l GROUP BY customer"
    [counts] = warehouse.engine.rows(
        f"""SELECT COUNT_IF(arm <> 'control') AS sent, COUNT_IF(arm <> 'control' AND c.day IS NOT NULL) AS logged,
            COUNT_IF(arm = 'control') AS controls, COUNT_IF(arm = 'control' AND c.day <= {closes}) AS contacted
        FROM {offers} AS o LEFT JOIN ({first_contacts}) AS c ON o.customer = c.customer
        WHERE o.product = {sql.literal(name)}"""
    )
    sent, logged, controls, contacted = (int(count or 0) for count in counts)
    delivery = Delivery()
    if contacted:
        delivery.warnings.append(
            f'The contact log shows that {contacted:,} of the {controls:,} controls for "{name}" were contacted about '
            "it inside its window. They still count as controls, so the effect may look smaller than it is."
        )
    if sent - logged > MOST_UNLOGGED * sent:
        delivery.seems_unsent = logged / sent - contacted / max(controls, 1) < LEAST_LOGGED
        meaning = (
            f"If the campaign was never sent, run `propensity cancel {record.campaign}`; if it was, bring the log up to date."
            if delivery.seems_unsent
            else "The others still count as contacted, so the effect may look smaller than it is."
        )
        delivery.warnings.append(f'The contact log has {logged:,} of the {sent:,} offers of "{name}". {meaning}')
    return delivery


def check_arm_sizes(engine: Engine, offers: str, planned: float) -> list[str]:
    units = dict(engine.rows(f"SELECT arm, COUNT(DISTINCT unit) AS n FROM {offers} GROUP BY 1"))
    sent, held = units.get("contact", 0), units.get("control", 0)
    if not held:
        return ["There was no control group, so nobody can say who would have bought anyway."]
    if share_p_value(held, sent + held, planned) < MISMATCH:
        return [
            f"Controls are {held / (sent + held):.1%} of the chosen, against a planned {planned:.1%}. "
            "The groups may not be alike."
        ]
    return []
