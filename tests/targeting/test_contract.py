"""One list of rules serves every command."""

import numpy as np
import pandas as pd
import pytest

from propensity.campaign import partitions
from propensity.targeting.rules import RULES
from tests.support import edit_product, edit_yaml
from tests.targeting import contract
from tests.targeting.company import CAMPAIGN_RULES, DAY, EVERY_RULE, plant


def test_the_company_has_every_rule_that_is_worked_out_and_each_stops_someone(planted):
    # Only a labelled table shows the first, and only a lapse has the second, which tests/goals plants.
    worked_out = {rule.name for rule in RULES if rule.find} - {"already responded", "not active"}
    assert worked_out <= {*EVERY_RULE, *CAMPAIGN_RULES}
    assert set(planted.rules.rule.dropna()) == set(EVERY_RULE)
    assert planted.permitted.id.nunique() > 400


@pytest.mark.parametrize(("command", "kind"), contract.WAYS)
def test_every_rule_holds(planted, command, kind):
    contract.check(planted, command, kind)


def test_every_rule_holds_for_assembled_data_even_if_it_came_later(unruled):
    unruled.assemble(date=DAY)
    planted = plant(unruled, seed=3)
    scores = pd.read_parquet(unruled.score(date=DAY, assembled=True).path)
    assert contract.pairs(scores[scores.selected]) == contract.pairs(planted.permitted)


@pytest.mark.parametrize("cutoff", [{"top": 200}, {"share": 0.3}], ids=str)
def test_a_date_a_file_and_scores_make_the_same_list(planted, monkeypatch, cutoff):
    monkeypatch.setattr(partitions, "PART_CUSTOMERS", 400)
    workspace, columns = planted.workspace, ["id", "channel", "probability"]
    edit_product(workspace, cutoff=cutoff)
    permitted = pd.read_parquet(workspace.path / "scores.parquet").merge(planted.permitted)
    best = permitted.groupby("id").probability.max().sort_values(ascending=False)
    size = cutoff.get("top") or round(0.3 * len(best))

    lists = [
        pd.read_parquet(
            workspace.target_list("offer", date=DAY, out=workspace.path / "list.parquet", **planted.source(kind)).path
        )
        for kind in ("date", "file", "scores")
    ]
    assert lists[0].probability.tolist() == best[:size].tolist()
    assert lists[0].reasons.equals(lists[1].reasons)
    for other in lists[1:]:
        pd.testing.assert_frame_equal(other[columns], lists[0][columns])

    published = workspace.score(date=DAY).path
    assert set(pd.read_parquet(published).query("selected").id) == set(lists[0].id)
    for source in (planted.source("date"), planted.source("scores"), {"scores": published}):
        sent = pd.concat(map(pd.read_csv, workspace.campaign("july", **source).lists))
        assert sorted(sent.id) == sorted(lists[0].id)


@pytest.mark.parametrize("seed", range(5))
def test_no_stopped_customer_is_ever_in_a_file_to_send(unruled, monkeypatch, seed):
    draw = np.random.default_rng(seed)
    monkeypatch.setattr(partitions, "PART_CUSTOMERS", int(draw.choice([170, 5000])))
    planted = plant(unruled, seed, [rule for rule in EVERY_RULE if draw.random() < 0.7])
    cutoffs = [{"recall": 0.8}, {"top": 300}, {"share": 0.9}, {"profit": True}, {"lift": 1.2}]
    edit_product(unruled, cutoff=cutoffs[seed])
    campaign = {"explore": float(draw.choice([0, 0.3, 1])), "control": 0.1, "offers_per_customer": 2, "budget": 20}
    edit_yaml(unruled.path / "campaigns" / "july.yaml", **campaign)
    by_date, by_any = (planted.source(draw.choice(kinds)) for kinds in (["date", "scores"], ["date", "file", "scores"]))

    files = [*unruled.campaign("july", **by_date).lists]
    files.append(unruled.target_list("offer", date=DAY, out=unruled.path / "list.csv", **by_any).path)
    scores = pd.read_parquet(unruled.score(date=DAY, **by_any, out=unruled.path / "out.parquet").path)
    for sent in (pd.concat(map(pd.read_csv, files[:-1])), pd.read_csv(files[-1]), scores[scores.selected]):
        assert len(sent) > 50
        assert contract.pairs(sent) <= contract.pairs(planted.permitted)
