"""Train on what was known before each period, and hold the list against what then happened. Nothing is saved."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from propensity.backtest.lists import Tally, top_of
from propensity.backtest.replays import Outcomes, Replay, log_replays, table_replays
from propensity.backtest.results import RANDOM, SIMPLE_RULE, Backtest, PeriodResult, ProductBacktest
from propensity.backtest.verdict import verdict
from propensity.dataset.from_logs import LogDatasets
from propensity.dataset.sample import Dataset, Sample
from propensity.engines.expressions import Expression
from propensity.evaluation.ranking import Floats
from propensity.model.cut_model import CutModel, contact_cost, make_cut_model
from propensity.model.spend import earning_units
from propensity.registry.challenger import with_safe_cutoffs
from propensity.registry.publish import Progress
from propensity.specs.company import Company
from propensity.specs.errors import InputError
from propensity.specs.product import Product
from propensity.store.layout import Layout
from propensity.targeting.candidates.batches import Batch
from propensity.targeting.scores import PartScores, predict
from propensity.training.recipe import train
from propensity.training.simple_rule import fit_simple_rule
from propensity.warehouse.logs import day_date
from propensity.warehouse.warehouse import Warehouse


def run_backtest(
    warehouse: Warehouse,
    products: dict[str, Product],
    periods: int = 3,
    rules: Sequence[str] = (),
    progress: Progress = lambda stage: None,
) -> Backtest:
    """A product that cannot be replayed is skipped, with the reason. If none can be, that is an error."""
    if periods < 1:
        raise InputError(f"--periods is {periods}. Ask for 1 or more.")
    # A column may be called "random" too.
    expressions = {f"({text})" if text == RANDOM else text: Expression(text, "The rule") for text in rules}
    logs = LogDatasets(warehouse)
    result = Backtest({}, {})
    planned: dict[str, Callable[[], list[Replay]]] = {}
    for name, product in products.items():
        try:
            _check_objective(warehouse.layout, name, product)
            if product.table:  # read when its turn comes, so that only one table is held at a time
                planned[name] = partial(table_replays, warehouse, name, product, periods, expressions)
            else:
                progress(f"{name}: labelling")
                planned[name] = log_replays(warehouse, logs, name, product, periods, expressions).copy
        except InputError as error:
            result.skipped[name] = str(error)
    for name, replays in planned.items():
        try:
            result.products[name] = _replay_all(warehouse.layout, name, products[name], replays(), periods, progress)
        except InputError as error:
            result.skipped[name] = str(error)
    if not result.products:
        raise InputError("\n".join(dict.fromkeys(result.skipped.values())))
    return result


def _check_objective(layout: Layout, name: str, product: Product) -> None:
    if product.objective == "uplift":
        words = product.words
        raise InputError(
            f"{layout.where(name)}: a backtest counts the {words.sales} that a list {words.keeps}, and `objective: uplift` "
            f"leaves out those who {words.buy} anyway on purpose. Judge it by its report, and by `propensity readout`."
        )


def _replay_all(
    layout: Layout, name: str, product: Product, replays: list[Replay], asked: int, progress: Progress
) -> ProductBacktest:
    result = ProductBacktest([], buys_anyway=product.score_meaning == "buys anyway", goal=product.goal)
    for replay in replays:
        first = replay.period.first
        start = day_date(first) if replay.is_dated else f"row {first + 1:,}"
        progress(f"{name}: replaying the period from {start}")
        try:
            result.periods.append(_replay(layout, name, product, replay))
        except InputError as error:
            if replay is replays[-1] and not result.periods:
                raise
            result.notes.append(f"The period from {start} could not be replayed. {error}")
    if len(replays) < asked:
        result.notes.append(f"Its history has room for only {len(replays)} of the {asked} periods.")
    result.verdict = verdict(result)
    return result


def _cut_model(layout: Layout, name: str, product: Product, past: Dataset) -> CutModel:
    """What a first build would have given then."""
    trained = train(past, product, layout.root, lambda stage: None, is_reported=False)
    return make_cut_model(name, 0, with_safe_cutoffs(trained.model, None, past), product, layout.company)


def _replay(layout: Layout, name: str, product: Product, replay: Replay) -> PeriodResult:
    past = replay.past()
    cut_model = _cut_model(layout, name, product, past)
    outcomes = replay.outcomes()
    outcomes.reader.assume_date_orders(past.date_orders)
    scores = _score(cut_model, outcomes, past)
    # A row that came with no channel gets its best, among those that the cutoff lets in.
    best = (scores.inside + scores.probabilities).argmax(axis=0)
    places = np.arange(len(best))
    probabilities = scores.at(scores.probabilities, best, places)
    costs = _costs(scores, product, layout.company)[scores.at(scores.channels, best, places)]
    tally = Tally(outcomes.sample, _earnings(product, outcomes.sample, scores), costs)
    ranking = tally.ranking(probabilities)
    listed = scores.inside.any(axis=0).astype(float)
    if product.cutoff.counts_rows:
        listed = top_of(ranking, product.cutoff.size(round(ranking.rows)) / ranking.rows)

    rule_scores = {RANDOM: np.zeros(len(listed))}
    simple_columns = []
    if simple_rule := fit_simple_rule(past, np.ones(len(past.sample), bool)):
        simple_columns = list(simple_rule.weights)
        features = outcomes.features({column: past.kinds[column] for column in simple_columns})
        rule_scores[SIMPLE_RULE] = simple_rule.scores(features, outcomes.sample.weights)
    rule_scores |= outcomes.rule_scores

    predicted = tally.rows(listed * probabilities)
    low, high = cut_model.sales_range(predicted, tally.rows(listed)) or (None, None)
    period = replay.period
    return PeriodResult(
        date=str(day_date(period.first)) if replay.is_dated else None,
        last_date=str(day_date(period.last)) if replay.is_dated else None,
        first_row=None if replay.is_dated else period.first + 1,
        last_row=None if replay.is_dated else period.last + 1,
        rows=ranking.rows,
        sales=ranking.responders,
        share=tally.share(listed),
        recall=tally.recall(listed),
        promised_recall=cut_model.promise,
        predicted=predicted,
        predicted_low=low,
        predicted_high=high,
        actual=tally.sales(listed),
        roc_auc=ranking.roc_auc(),
        messages_saved=tally.rows(1 - listed),
        profit=tally.profit(listed),
        profit_of_everyone=tally.profit(tally.everyone),
        simple_rule_columns=simple_columns,
        rules={text: tally.rule_result(values, listed) for text, values in rule_scores.items()},
    )


def _earnings(product: Product, sample: Sample, scores: PartScores) -> Floats | None:
    if product.score_worth is None or product.score_meaning == "buys anyway":
        return None
    return product.score_worth * earning_units(sample.labels, sample.spends, scores.spends, product.goal)


def _score(cut_model: CutModel, outcomes: Outcomes, past: Dataset) -> PartScores:
    """Each row in the channel that it really had."""
    features = outcomes.features({feature.name: past.kinds[feature.name] for feature in cut_model.model.features})
    no_columns = features.select([])
    return predict(cut_model, Batch(np.arange(len(features)), no_columns, features, outcomes.days, no_columns))


def _costs(scores: PartScores, product: Product, company: Company) -> Floats:
    return np.array([contact_cost(channel, product, company, "", np.nan) for channel in scores.channel_names])
