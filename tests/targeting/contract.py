"""What every command must do with every rule, whatever the kind of candidates. Each engine's tests run these."""

import pandas as pd

from tests.support import edit_yaml
from tests.targeting.company import DAY, OUTSIDE_AUDIENCE

WAYS = [(command, kind) for command in ("score", "list", "campaign") for kind in ("date", "file", "scores")]


def pairs(rows):
    return set(zip(rows.id, rows.channel, strict=True))


def expected_counts(planted, kind):
    """On a date, those who have left are not among the candidates at all."""
    counts = planted.furthest.value_counts().to_dict()
    if kind == "date":
        counts.pop("not a customer", None)
    return counts


def check_score(planted, kind):
    result = planted.workspace.score(
        date=DAY, out=planted.workspace.path / f"{kind}_scores.parquet", **planted.source(kind)
    )
    scores, expected = pd.read_parquet(result.path), planted.rules
    if kind == "date":
        expected = expected[~expected.rule.isin(OUTSIDE_AUDIENCE)]
    if kind == "scores" and "call" not in set(scores.channel):  # scores in a channel that is not used are not read
        assert 'Scores for "call" were not used' in " ".join(result.notes)
        expected = expected[expected.channel != "call"]
    both = scores.merge(expected, how="outer", validate="1:1")
    assert len(both) == len(scores) == len(expected)
    assert both.left_off.fillna("").tolist() == both.rule.fillna("").tolist()
    assert both.probability.between(0, 1).all()
    assert both.selected.equals(both.inside_cutoff & both.rule.isna())
    assert set(scores.id[scores.selected]) == set(planted.permitted.id)
    [counted] = result.products
    assert counted.left_out | counted.left_off == expected_counts(planted, kind)


def check_list(planted, kind):
    result = planted.workspace.target_list(
        "offer", date=DAY, out=planted.workspace.path / "list.csv", **planted.source(kind)
    )
    listed = pd.read_csv(result.path)
    assert pairs(listed) <= pairs(planted.permitted)
    assert sorted(listed.id) == sorted(set(planted.permitted.id))
    assert result.left_off == expected_counts(planted, kind)


def check_campaign(planted, kind):
    source = planted.source(kind)
    if table := source.pop("table", None):
        edit_yaml(planted.workspace.path / "campaigns" / "july.yaml", table=table.name)
    planted = planted.with_campaign_rules()
    result = planted.workspace.campaign("july", **source)
    sent = pd.concat(map(pd.read_csv, result.lists))
    assert pairs(sent) <= pairs(planted.permitted)
    assert sorted(sent.id) == sorted(set(planted.permitted.id))
    funnel = {stage: count for stage, count in result.outlook["products"]["offer"]["funnel"].items() if count}
    assert funnel == expected_counts(planted, kind) | {"sent": len(sent)}
    examples = planted.furthest.dropna().drop_duplicates()
    for id, rule in examples[examples.isin(funnel)].items():
        assert planted.workspace.why("july", id).products == {"offer": rule}


def check(planted, command, kind):
    {"score": check_score, "list": check_list, "campaign": check_campaign}[command](planted, kind)
