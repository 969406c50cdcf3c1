"""What a released version wrote still opens. The fixtures are never regenerated."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from propensity import Workspace
from tests.support import write_yaml

FIXTURES = Path(__file__).parents[1] / "fixtures"


def opened(fixture, tmp_path):
    return Workspace(shutil.copytree(FIXTURES / fixture, tmp_path / "stored"))


@pytest.mark.parametrize("fixture", ["format_1", "model_2"])
def test_a_stored_model_gives_the_scores_it_gave_then(fixture, tmp_path):
    stored = opened(fixture, tmp_path)
    now = stored.score(table=stored.path / "customers.csv", out=stored.path / "now.csv")
    then = pd.read_csv(stored.path / "scores.csv").rename(columns={"selected": "inside_cutoff"})
    pd.testing.assert_frame_equal(pd.read_csv(now.path)[list(then)], then, rtol=1e-6)
    assert [version.version for version in stored.list_models().versions] == [1]


def test_a_stored_ledger_still_explains_itself_and_counts_toward_the_cap(tmp_path):
    stored = opened("format_1", tmp_path)
    sent = pd.concat(pd.read_csv(path) for path in (stored.path / "lists" / "march").glob("*.csv"))
    first = sent.iloc[0]
    assert first.channel in str(stored.why("march", str(first.id)))

    write_yaml(stored.path / "campaigns" / "next.yaml", {"date": "2026-03-10", "control": 0})
    again = pd.concat(pd.read_csv(path) for path in stored.campaign("next", scores=stored.path / "scores.csv").lists)
    held_out = pd.read_csv(stored.path / "lists" / "march" / "control" / "held_out.csv")
    assert len(again) > 0
    assert len(held_out) == 11
    assert not set(again.id) & {*sent.id, *held_out.id}
    assert stored.why("next", str(first.id)).products["offer"] == "at the frequency cap"
    assert stored.why("next", str(held_out.id[0])).products["offer"] == "a control of an earlier campaign"


def test_an_amended_ledger_of_format_2_keeps_its_withdrawals_and_its_cancellation(tmp_path):
    workspace = opened("format_2", tmp_path)
    story = workspace.why("january", "ann")
    assert story.products == {"offer": "withdrawn: opted out"}
    assert "was cancelled at" in story.story[0]
    assert workspace.why("january", "cat").products == {"offer": "cancelled"}
    assert "erased" in workspace.why("january", "bob").story[-1]


def test_a_ledger_of_format_2_needs_no_lists(tmp_path):
    workspace = opened("format_2", tmp_path)
    scores, folder = workspace.path / "scores.csv", workspace.path / "ledger" / "march"
    sent = pd.concat(pd.read_csv(path) for path in folder.glob("*.csv"))
    control = pd.read_csv(folder / "control" / "held_out.csv").id[0]
    assert workspace.why("march", str(control)).products == {"offer": "held as a control"}
    assert workspace.why("march", str(sent.id.iloc[0])).channels["sms"] == "permitted"

    write_yaml(workspace.path / "campaigns" / "next.yaml", {"date": "2026-03-10", "control": 0})
    workspace.campaign("next", scores=scores)
    assert workspace.why("next", str(sent.id.iloc[0])).channels["sms"] == "at the frequency cap"

    restored = workspace.campaign("march", scores=scores, commit=True)
    assert [path.read_bytes() for path in restored.lists] == [
        (folder / path.name).read_bytes() for path in restored.lists
    ]
    assert restored.outlook["contacts"] == len(sent) > 0
