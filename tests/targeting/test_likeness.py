"""A file that is unlike the training data makes no list; a real segment does."""

import numpy as np
import pandas as pd
import pytest

from propensity import InputError
from propensity.model.ranges import far_outside, range_from_edges, training_range
from tests.support import contacts, edit_product, list_of, save, scores_of
from tests.targeting.company import DAY, everyone

SHAPES = {
    "bell": lambda draw, rows: draw.normal(2500, 400, rows),
    "long tail": lambda draw, rows: np.exp(draw.normal(7, 1.1, rows)),
    "mostly zeros": lambda draw, rows: np.exp(draw.normal(4, 0.8, rows)) * (draw.random(rows) < 0.3),
    "age": lambda draw, rows: draw.integers(18, 90, rows).astype(float),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("rows", [1_000, 100_000])
def test_another_unit_is_far_outside_and_the_ends_of_the_same_customers_are_not(shape, rows):
    draw = np.random.default_rng(0)
    known, today = training_range(SHAPES[shape](draw, rows)), np.sort(SHAPES[shape](draw, 50_000))

    def share_outside(values):
        return far_outside(values, known, is_date=False)[1].sum() / max(np.count_nonzero(values), 1)

    assert min(share_outside(today * 100), share_outside(today / 1000)) > 0.75
    assert max(share_outside(part) for part in (today, today[:500], today[-500:], today * 1.1)) < 0.4


def test_a_model_that_kept_only_its_edges_still_knows_cents():
    values = np.random.default_rng(0).normal(2500, 400, 5000)
    known = range_from_edges(np.quantile(values, np.arange(1, 64) / 64).tolist())
    assert far_outside(values * 100, known, is_date=False)[1].all()
    assert not far_outside(values, known, is_date=False)[1].any()


@pytest.fixture
def fresh():
    return contacts(600, seed=2).drop(columns="y")


@pytest.mark.parametrize(
    ("column", "change", "message"),
    [
        (
            "income",
            lambda values: values * 100,
            r"runs from -2\d\d to 2\d\d here, and ran from -\d\.\d+ to \d\.\d+ in training",
        ),
        ("income", lambda values: values.where(values.index % 20 == 0), "is empty in 95% of the rows, against 0%"),
        ("tariff", lambda values: "T-" + values, "has a value that training never saw in 100%"),
    ],
)
def test_no_list_is_made_until_the_change_is_accepted(built, fresh, column, change, message):
    fresh[column] = change(fresh[column])
    with pytest.raises(InputError, match=rf'(?s)"{column}" {message}.*expect_change: \[{column}\]'):
        list_of(built, fresh)
    assert not (built.path / "list.parquet").exists()
    scores = scores_of(built, fresh)
    assert (len(scores), scores.selected.any(), set(scores.left_off)) == (600, False, {"data unlike training"})

    edit_product(built, expect_change=[column])
    listed, result = list_of(built, fresh)
    assert set(listed.id) == set(scores.id[scores.inside_cutoff]) != set()
    assert "`expect_change` accepts that" in result.notes[0]


def test_real_segments_and_single_customers_pass(built):
    table = contacts(20_000, seed=2).drop(columns="y")
    segments = (
        table.nlargest(100, "income"),
        table[table.tariff == "gold"],
        table[table.visits == 0],
        table[:1].assign(income=40),
    )
    for segment in segments:
        assert len(list_of(built, segment, share=1)[0]) == len(segment)


def test_a_feature_table_in_another_unit_stops_a_campaign(planted):
    save(everyone().assign(interest=lambda rows: rows.interest * 100), planted.workspace.path / "traits.csv")
    with pytest.raises(InputError, match='"interest" runs from'):
        planted.workspace.campaign("july")
    assert not (planted.workspace.path / "lists" / "july").exists()
    assert not pd.read_parquet(planted.workspace.score(date=DAY).path).selected.any()
