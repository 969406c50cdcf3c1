"""Which version is champion."""

import json

import numpy as np
import pandas as pd
import pytest

from propensity import InputError
from propensity.store.models import Versions
from propensity.training import recipe
from tests.support import command, contacts, edit_product, metrics_of, save, scores_of, table_workspace


@pytest.fixture
def hobbled(monkeypatch):
    """Training that can use only the noise column, with no change to the spec."""
    select = recipe.select_features

    def only_noise(*arguments):
        selected = select(*arguments)
        return type(selected)(["channel", "noise"], selected.importance, {})

    monkeypatch.setattr(recipe, "select_features", only_noise)


def test_a_worse_build_is_kept_but_is_not_champion(built, hobbled):
    fresh = contacts(50, 2)
    before = scores_of(built, fresh)
    save(pd.concat([contacts(12_000, 1), contacts(500, 3)]), built.path / "past.csv")
    outcome = built.build().products[0]
    assert (outcome.version, outcome.champion) == (2, 1)
    assert "stays champion" in outcome.decision
    assert scores_of(built, fresh).equals(before)
    assert built.build().products[0].status == "unchanged"
    assert "Version 1 is better" in built.compare_models("offer").verdict

    assert command("-C", built.path, "models", "promote", "offer", "v2").exit_code == 0
    listed = json.loads(command("-C", built.path, "models", "list", "--json").stdout)["versions"]
    assert [row["champion"] for row in listed] == [False, True]
    assert metrics_of(built)["version"] == 2
    assert not scores_of(built, fresh).equals(before)

    assert built.rollback("offer").champion == 1
    assert scores_of(built, fresh).equals(before)
    assert built.build().products[0].champion == 1
    with pytest.raises(InputError, match="no earlier champion"):
        built.rollback("offer")
    with pytest.raises(InputError, match="no version 7"):
        built.promote("offer", 7)


def test_a_build_that_is_as_good_replaces_the_champion(built):
    save(pd.concat([contacts(12_000, 1), contacts(500, 3)]), built.path / "past.csv")
    outcome = built.build().products[0]
    assert outcome.champion == 2
    assert "no worse" in outcome.decision


@pytest.mark.parametrize(
    ("cure", "reason"),
    [
        ("the spec", "spec or sources changed"),
        ("the column removed", "uses a column that is gone"),
        ("the values corrected", "does worse on the data as it is now"),
    ],
)
def test_a_leaky_champion_never_wins(tmp_path, cure, reason):
    past = contacts(3000, 1)
    leaky = past.assign(duration=np.random.default_rng(0).normal(2.2 * (past.y == "yes")))
    workspace = table_workspace(tmp_path, leaky, id="id")
    workspace.build()
    if cure == "the spec":
        edit_product(workspace, exclude=["duration"])
    else:
        save(
            past if cure == "the column removed" else past.assign(duration=past.noise[::-1].to_numpy()),
            tmp_path / "past.csv",
        )
    outcome = workspace.build().products[0]
    assert outcome.champion == 2
    assert reason in outcome.decision
    # On its stored figures alone, the leaky one would have stayed.
    assert "Version 1 is better" in workspace.compare_models("offer").verdict


def test_a_build_killed_before_it_was_made_champion_is_built_again(built, monkeypatch):
    edit_product(built, exclude=["noise"])
    with monkeypatch.context() as patched:
        patched.setattr(Versions, "promote", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            built.build()
    assert built.build().products[0].champion == 3
