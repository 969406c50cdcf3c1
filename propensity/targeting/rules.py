"""Who may be contacted: one ordered list of rules, for every command. A row keeps the first rule that stops it.

A rule that cannot be worked out raises an error. None is ever skipped.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from propensity.audience.conditions import evaluate_rules
from propensity.audience.draws import drawn_below
from propensity.audience.eligibility import can_be_owned, eligible_rule, keep_inactive, keep_ineligible, keep_owners
from propensity.audience.history import check_log, open_controls
from propensity.audience.log_gaps import require_recent_purchases
from propensity.audience.population import CustomerBase
from propensity.campaign.plan import HOUSEMATE
from propensity.consent.opt_outs import match_opt_outs
from propensity.engines.expressions import Expression
from propensity.specs.channels import channel_key
from propensity.specs.data import OptOuts
from propensity.store.fingerprints import digest, source_digest
from propensity.store.layout import COMPANY_FILE
from propensity.targeting.context import RuleContext
from propensity.targeting.scores import FURTHER_ROWS, NO_ID, NOT_OFFERED, OWNS_IT, RESPONDED, UNSELECTED
from propensity.warehouse.logs import day_number
from propensity.warehouse.matching import check_match


@dataclass(frozen=True)
class Stopped:
    """Some of those whom a rule stops. With neither a product nor a channel, it stops every offer to them."""

    query: str  # of `position`
    product: int | None = None  # its place in the lineup
    channel: int | None = None  # its place among the candidates' channels


@dataclass(frozen=True)
class ContactRule:
    """One reason not to contact someone."""

    name: str  # as `left_off`, `why` and the funnel give it
    meaning: str  # one sentence for a reader of the campaign's page
    # Without this, the rule applies only where the scores are marked with its name, or the choice of offers applies it.
    find: Callable[[RuleContext], Iterable[Stopped]] | None = None
    varies_by_campaign: bool = False


def _former_customers(context: RuleContext) -> Iterator[Stopped]:
    """A file may be days old, and people leave meanwhile."""
    warehouse, customers = context.warehouse, context.warehouse.customers
    if not customers or context.candidates.are_todays_customers:
        return
    people = context.identified("`customers:`")
    customers.require_usable(context.candidates.day)
    check_match(warehouse.engine, people.side, warehouse.known_ids()[0])
    present = CustomerBase(warehouse).among(people.relation, [people.day])
    yield Stopped(
        f"SELECT e.position FROM {people.relation} AS e ANTI JOIN ({present}) AS t ON e.position = t.position"
    )


def _outside_the_audience(context: RuleContext) -> Iterator[Stopped]:
    if context.spec and context.spec.audience:
        warehouse, people = context.warehouse, context.people
        rules = {"ok": Expression(context.spec.audience, f"{context.where}: audience")}
        judged = evaluate_rules(warehouse, people.spine, rules, warehouse.shared_feature_sources, people.file)
        yield Stopped(f"SELECT position FROM {judged} WHERE NOT ok")


def _ineligible(context: RuleContext) -> Iterator[Stopped]:
    for at, offering in enumerate(context.candidates.offerings):
        rule = eligible_rule(context.warehouse, offering.name, offering.product)
        if rule and context.must_judge(f"`eligible` of {offering.name}", str(offering.product.eligible), rule.columns):
            ineligible = keep_ineligible(context.warehouse, context.people, offering.name, offering.product)
            yield Stopped(context.with_other_rows(f"SELECT position FROM {ineligible}", latest_only=True), product=at)


def _owners(context: RuleContext) -> Iterator[Stopped]:
    for at, offering in enumerate(context.candidates.offerings):
        product = offering.product
        if product.purchases and can_be_owned(product):
            people = context.identified("the owner rule")
            share = check_log(context.warehouse, product.purchases, people, "the owner rule", product.repeat_after_days)
            context.match_rates[product.purchases.label] = share
            owners = keep_owners(context.warehouse, people, offering.name, product)
            yield Stopped(f"SELECT position FROM {owners}", product=at)


def _inactive(context: RuleContext) -> Iterator[Stopped]:
    warehouse, needed_for = context.warehouse, "the rule on who is active"
    for at, offering in enumerate(context.candidates.offerings):
        product, purchases = offering.product, offering.product.purchases
        if purchases and product.goal == "lapse":
            people = context.identified(needed_for)
            require_recent_purchases(warehouse.log(purchases), purchases, people.day, product.active_days)
            context.match_rates[purchases.label] = check_log(
                warehouse, purchases, people, needed_for, product.active_days
            )
            inactive = keep_inactive(warehouse, people, offering.name, product)
            yield Stopped(f"SELECT position FROM {inactive}", product=at)


def _other_rows_of_responders(context: RuleContext) -> Iterator[Stopped]:
    if context.candidates.shows_responses and (repeated := context.repeated_rows):
        yield Stopped(context.with_other_rows(f"SELECT position FROM {repeated} WHERE has_responded"))


def _unreachable(context: RuleContext) -> Iterator[Stopped]:
    for at in context.address_rules:
        yield Stopped(f"SELECT position FROM {context.addresses} WHERE address{at} IS NULL", channel=at)
    warehouse, rules = context.warehouse, {}
    for at, channel in enumerate(context.candidates.channels):
        if (spec := warehouse.company.channel(channel)) and spec.reachable:
            rule = Expression(spec.reachable, f"{COMPANY_FILE}: channels.{channel}.reachable")
            if context.must_judge(f"`reachable` of {channel_key(channel)}", spec.reachable, rule.columns):
                rules[at] = rule
    if not rules:
        return
    people, named = context.people, {f"reach{at}": rule for at, rule in rules.items()}
    judged = evaluate_rules(warehouse, people.spine, named, warehouse.shared_feature_sources, people.file)
    for at in rules:
        unreachable = f"SELECT position FROM {judged} WHERE NOT reach{at}"
        yield Stopped(context.with_other_rows(unreachable, latest_only=True), channel=at)


def _opted_out(context: RuleContext) -> Iterator[Stopped]:
    warehouse, sources = context.warehouse, []
    for source in warehouse.company.opt_outs:
        columns = [name for text in source.by.values() for name in Expression(text, source.label).columns]
        state = digest(source.model_dump_json(), source_digest(warehouse.layout, source)) if columns else ""
        if context.must_judge(f"the opt-outs in {source.label}", state, columns):
            sources.append(source)
    return _named_in(context, sources, f"{COMPANY_FILE}: opt_outs", may_be_empty=False)


def _suppressed(context: RuleContext) -> Iterator[Stopped]:
    sources = context.spec.suppress if context.spec else []
    return _named_in(context, sources, f"{context.where}: suppress", may_be_empty=True)


def _named_in(context: RuleContext, sources: Sequence[OptOuts], where: str, may_be_empty: bool) -> Iterator[Stopped]:
    if not sources:
        return
    models = [offering.cut_model.model for offering in context.candidates.offerings if offering.cut_model]
    trained_in = [channel for model in models for channel in model.channels]
    matches = match_opt_outs(
        context.warehouse, context.people, sources, context.candidates.channels, where, may_be_empty, trained_in
    )
    context.notes += matches.notes
    context.opt_out_files += matches.files
    for at, query in enumerate(matches.stopped):
        yield Stopped(context.with_other_rows(query), channel=at)


def _at_the_cap(context: RuleContext) -> Iterator[Stopped]:
    if context.room_under_cap:
        yield Stopped(f"SELECT position FROM {context.room_under_cap} WHERE room <= 0")


def _held_out(context: RuleContext) -> Iterator[Stopped]:
    if share := context.warehouse.company.holdout:
        people = context.identified("`holdout:`")
        yield Stopped(f"SELECT position FROM {people.relation} WHERE {drawn_below('customer', 'holdout', share)}")


def _controls(context: RuleContext) -> Iterator[Stopped]:
    """A control who is offered the product anyway makes the campaign look as if it had done nothing."""
    day = day_number(context.candidates.day)
    for at, offering in enumerate(context.candidates.offerings):
        if controls := open_controls(context.warehouse, day, offering.name, offering.product, context.campaign):
            people = context.identified("keeping a committed campaign's controls")
            query = (
                f"SELECT p.position FROM {people.relation} AS p SEMI JOIN ({controls}) AS c ON p.customer = c.customer"
            )
            yield Stopped(query, product=at)


NO_SCORE, UNCHECKED, SHARED_ADDRESS = "no score", "rules not checked", "shares an address"
UNLIKE_TRAINING = "data unlike training"

RULES = (
    # The product is not for these at all. They do not count as sales that a list has missed.
    ContactRule(NO_ID, "Their row has no customer id."),
    ContactRule("not a customer", "They had left, or had not yet joined, on that day.", _former_customers),
    ContactRule(
        "outside the audience",
        "They are not in the group that this campaign is meant for.",
        _outside_the_audience,
        varies_by_campaign=True,
    ),
    ContactRule(
        "not eligible", "They do not meet the product's conditions, or it is not known that they do.", _ineligible
    ),
    ContactRule(OWNS_IT, "They have the product, or bought it too recently to be offered it again.", _owners),
    ContactRule("not active", "They have not bought lately, so it is too late to keep them from lapsing.", _inactive),
    ContactRule(
        RESPONDED, "The file that was scored shows that they have said yes already.", _other_rows_of_responders
    ),
    # It is for these, but they cannot have it now, or not in this channel.
    ContactRule(NO_SCORE, "No chance of buying this product was given for them."),
    ContactRule(NOT_OFFERED, "The product is not offered in the channels that they were scored for."),
    ContactRule(
        "not reachable",
        "We have no way to reach them, such as a phone number or an address.",
        _unreachable,
        varies_by_campaign=True,
    ),
    ContactRule("opted out", "They asked not to be contacted, in the channels that could reach them.", _opted_out),
    ContactRule(
        "suppressed",
        "They are on a list of people to leave out of this campaign.",
        _suppressed,
        varies_by_campaign=True,
    ),
    ContactRule("at the frequency cap", "They have had as many messages lately as the company allows.", _at_the_cap),
    ContactRule(
        "in the lasting holdout",
        "They are in a random group that no campaign ever contacts, as a yardstick.",
        _held_out,
    ),
    ContactRule(
        "a control of an earlier campaign",
        "An earlier campaign held this product back from them, and is still being measured.",
        _controls,
    ),
    ContactRule(UNCHECKED, "The rules could not be worked out, so nobody is taken to pass them."),
    ContactRule(UNLIKE_TRAINING, "The data is so unlike what the model learnt from that its scores cannot be trusted."),
    ContactRule(UNSELECTED, "The file of scores marks them as not to be contacted."),
    ContactRule(FURTHER_ROWS, "The customer has several rows, and another of them is used."),
    # Which of several customers is kept depends on what their offers are worth.
    ContactRule(SHARED_ADDRESS, "Another customer has the same address, and only one of them may get a message."),
    ContactRule(HOUSEMATE, "Only one customer in a household gets an offer, and a housemate was picked."),
)
RULE_NAMES = [rule.name for rule in RULES]
# A row's code is the place of the first rule that stops it, or else this.
PERMITTED = len(RULES)
# The product is for those whose code is this or more.
IN_AUDIENCE = RULE_NAMES.index(NO_SCORE)
