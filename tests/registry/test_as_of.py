"""No version scores a day whose outcomes it has seen, and `--as-of` hides all that came later."""

import shutil

import pandas as pd
import pytest

from propensity import InputError, Workspace
from propensity.model import files
from propensity.model.champions import last_outcome_day, load_cut_model
from propensity.store.layout import Layout
from propensity.store.models import Versions
from propensity.warehouse.logs import day_date
from tests.support import contacts, edit_yaml, save, table_workspace

# The company's two waves are on 5 January and 5 February, and each has 14 days.
SECOND_WAVE = "2024-02-05"


def copy_of(workspace, folder):
    return Workspace(shutil.copytree(workspace.path, folder))


def version_on(workspace, day):
    layout = Layout(workspace.path)
    return load_cut_model(layout, "offer", layout.product("offer"), pd.Timestamp(day).date()).version


@pytest.fixture(scope="module")
def with_earlier_version(unruled_once, tmp_path_factory):
    workspace = copy_of(unruled_once, tmp_path_factory.mktemp("as_of") / "it")
    return workspace, workspace.build(as_of=SECOND_WAVE).products[0]


def test_a_day_whose_outcomes_the_model_has_seen_is_refused(unruled):
    for attempt in (
        lambda: unruled.score(date=SECOND_WAVE),
        lambda: unruled.target_list("offer", date="2024-01-20", out=unruled.path / "list.csv"),
    ):
        with pytest.raises(InputError, match=r"up to 2024-02-05.*build offer --as-of 2024-0.*backtest"):
            attempt()
    assert unruled.score(date="2024-02-06").rows
    assert unruled.score(table=unruled.path / "traits.csv", date=SECOND_WAVE).rows


def test_an_as_of_version_scores_the_past_and_leaves_the_champion(with_earlier_version):
    workspace, built = with_earlier_version
    assert (built.version, built.champion) == (2, 1)
    assert "version 2" in workspace.score(date=SECOND_WAVE).notes[0]
    assert [version_on(workspace, day) for day in ("2024-01-20", "2024-03-01")] == [2, 1]
    with pytest.raises(InputError, match="no version knows less"):
        version_on(workspace, "2024-01-19")  # the last day of the first wave's window
    again = [workspace.build(as_of=day).products[0] for day in (SECOND_WAVE, None)]
    assert [(build.status, build.version) for build in again] == [("unchanged", 2), ("unchanged", 1)]


def test_an_as_of_version_is_the_one_that_could_have_been_built_then(with_earlier_version, tmp_path):
    workspace, _ = with_earlier_version
    then = copy_of(workspace, tmp_path / "then")
    shutil.rmtree(then.path / "models")
    for log in ("contacts", "purchases"):
        spec = getattr(Layout(then.path).company, log).model_dump(exclude_defaults=True)
        edit_yaml(then.path / "propensity.yaml", **{log: spec | {"complete_through": "2024-02-04"}})
        save(pd.read_csv(then.path / f"{log}.csv").query("at < @SECOND_WAVE"), then.path / f"{log}.csv")
    then.build(as_of=SECOND_WAVE)
    folders = workspace.path / "models" / "offer" / "v2", then.path / "models" / "offer" / "v1"
    assert len({(folder / "model.json").read_bytes() for folder in folders}) == 1
    assert files.load_record(folders[0]).counts == files.load_record(folders[1]).counts
    scores = [pd.read_parquet(each.score(date=SECOND_WAVE).path) for each in (workspace, then)]
    pd.testing.assert_frame_equal(*scores)


def test_a_version_that_was_turned_down_is_the_last_resort(with_earlier_version, tmp_path):
    workspace = copy_of(with_earlier_version[0], tmp_path / "it")
    versions = Versions(Layout(workspace.path), "offer")
    model, evidence = files.load_model(versions.path(2)), files.load_evidence(versions.path(2))
    ordinary = evidence.record.model_copy(update={"inputs": files.load_record(versions.path(1)).inputs})
    loser = type(evidence)(evidence.held_out, evidence.cutoff_curve, ordinary)
    versions.add(lambda folder: files.save(folder, model, loser))
    assert [version_on(workspace, day) for day in (SECOND_WAVE, "2024-03-01")] == [2, 1]
    shutil.rmtree(versions.path(2))
    assert version_on(workspace, SECOND_WAVE) == 3


def test_an_older_record_has_seen_the_window_after_its_last_contact(unruled_once):
    record = files.load_record(unruled_once.path / "models" / "offer" / "v1")
    older = record.model_copy(update={"outcomes_through": None})
    assert str(day_date(last_outcome_day(older, Layout(unruled_once.path).product("offer")))) == "2024-02-19"


def test_a_dated_table_as_of_a_day_has_only_the_earlier_rows(tmp_path):
    table = contacts(2400, seed=3, intercept=-1.5)
    table["day"] = ["05/01/2025", "05/02/2025", "25/02/2025", "05/03/2025"] * 600  # the first two could be May's
    workspace = table_workspace(tmp_path, table, id="id", date="day")
    assert workspace.build(as_of="2025-02-25").products[0].champion == 1
    record = files.load_record(tmp_path / "models" / "offer" / "v1")
    assert (record.sampled_rows, str(day_date(record.outcomes_through))) == (1200, "2025-02-05")


def test_as_of_needs_dates_and_enough_history(built, unruled):
    with pytest.raises(InputError, match="needs the rows' dates"):
        built.build(as_of="2024-01-01")
    with pytest.raises(InputError, match="before 2024-01-19, 0 of 0 contacts"):
        unruled.build(as_of="2024-01-19")
