"""What our own committed campaigns add to the logs: control groups, and each contact's chance of being chosen."""

from dataclasses import dataclass

from propensity.audience.offers import SENDING_DAYS, committed_campaigns, offers_of
from propensity.engines import sql
from propensity.specs.errors import InputError
from propensity.warehouse.logs import DAY, Log
from propensity.warehouse.warehouse import Warehouse

NO_CONTACT = "(no contact)"
# Explore offers say how many sales lie below the cutoff only once this many of them have sold.
FEWEST_EXPLORED_SALES = 20
# Up to this share of the responders, our own lists cannot pull the cutoff far.
HARMLESS_SHARE = 0.1


def ledger_rows(warehouse: Warehouse, product: str, only_with_controls: bool = False) -> str | None:
    """A query of customer, day, channel, arm, inclusion and explores, for one product's committed offers."""
    queries = [
        f"""SELECT customer, {sent.record.day} AS day, LOWER(channel) AS channel, arm, inclusion_probability AS inclusion,
            {sent.record.explore_share > 0} AS explores
        FROM {offers_of(warehouse, sent)} WHERE product = {sql.literal(product)}"""
        for sent in committed_campaigns(warehouse)
        if product in sent.record.products and (sent.record.control_share or not only_with_controls)
    ]
    return " UNION ALL ".join(queries) or None


def experiment_log(warehouse: Warehouse, product: str) -> Log:
    """Contacts and controls, as they were assigned. One rule chose both, so only they can be compared.

    Each channel has its own controls, because those who were chosen for one may buy more readily than the others.
    """
    rows = ledger_rows(warehouse, product, only_with_controls=True)
    if rows is None:
        raise InputError(
            f"{warehouse.layout.where(product)}: `objective: uplift` needs randomised controls, because only customers "
            "left out by chance show who would have bought anyway. Commit a campaign with `control:` and wait for "
            "its outcomes, or build from a table with `treatment:`."
        )
    prefix = f"CASE WHEN arm = 'control' THEN {sql.literal(NO_CONTACT + ' ')} ELSE '' END"
    channel = f"{prefix} || COALESCE(channel, 'contact')"
    selects = f"customer, CAST(day AS BIGINT) * {DAY} AS moment, day, TRUE AS midnight, {channel} AS channel, {channel} AS channel_text"
    relation = warehouse.engine.keep("experiment", f"SELECT {selects} FROM ({rows}) AS l WHERE arm <> 'explore'")
    return Log(warehouse.engine, "the ledger", relation, ("channel",))


@dataclass(frozen=True)
class Exposed:
    """Labelled rows, weighed by how likely our own campaigns were to choose them."""

    relation: str  # the labelled rows, with `exposure`
    recall_is_verified: bool


def weigh_by_inclusion(warehouse: Warehouse, product: str, labelled: str) -> Exposed:
    """A contact that had one chance in fifty stands for fifty customers. Each day's weights average one."""
    engine, rows = warehouse.engine, ledger_rows(warehouse, product)
    if rows is None:
        return Exposed(labelled, True)
    sent = f"""
        SELECT s.customer, s.day, MAX(1 / l.inclusion) AS weight, BOOL_OR(l.arm = 'explore') AS explored, BOOL_OR(l.explores) AS explores
        FROM {labelled} AS s JOIN ({rows}) AS l
        ON s.customer = l.customer AND s.day >= l.day AND s.day <= l.day + {SENDING_DAYS} AND l.arm <> 'control' GROUP BY 1, 2"""
    weighed = engine.keep(
        "weighed",
        f"""SELECT s.*, COALESCE(ROUND(weight / AVG(weight) OVER (PARTITION BY s.day), 6), 1) AS exposure, explored, explores
        FROM {labelled} AS s LEFT JOIN ({sent}) AS w ON s.customer = w.customer AND s.day = w.day""",
    )
    engine.drop(labelled)
    counts = (
        "COUNT(*) AS sales, COUNT(explores) AS ours, COUNT_IF(NOT explores) AS blind, COUNT_IF(explored) AS explored"
    )
    sales, ours, blind, explored = (
        int(count or 0) for count in engine.rows(f"SELECT {counts} FROM {weighed} WHERE label")[0]
    )
    return Exposed(weighed, (blind if explored >= FEWEST_EXPLORED_SALES else ours) <= HARMLESS_SHARE * sales)
