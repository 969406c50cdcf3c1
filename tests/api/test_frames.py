"""A DataFrame in the place of a file."""

import json
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from propensity import InputError, Workspace
from propensity.tables.frames import save_frame
from tests.support import contacts, edit_product, save, write_yaml


def fresh(rows=300):
    table = contacts(rows, seed=2).drop(columns="y")
    table.attrs = {}
    return table


def copies(workspace):
    return sorted(path.relative_to(workspace.path).parts[0] for path in workspace.path.rglob("given-as-*"))


FORMS = {
    "an index that is neither order nor id": lambda table: table.set_axis(np.arange(len(table))[::-1] // 2),
    "the id as the index": lambda table: table.set_index("id"),
    "the id as index and column": lambda table: table.set_index("id", drop=False),
    "categoricals": lambda table: table.astype(dict.fromkeys(["id", "tariff", "region", "channel"], "category")),
    "nullable integers": lambda table: table.astype({"id": "Int64", "visits": "Int8"}),
    "ids as floats": lambda table: table.astype({"id": float}),
    "mixed objects": lambda table: table.assign(id=[int(id) if int(id) % 2 else id for id in table.id]),
    "polars": pl.from_pandas,
    "polars categoricals": lambda table: pl.from_pandas(table).cast({"tariff": pl.Categorical}),
    "arrow": lambda table: pa.Table.from_pandas(table.set_axis(table.visits.to_numpy())),
    "a stream": lambda table: pa.Table.from_pandas(table).to_reader(max_chunksize=7),
}


def test_every_kind_of_frame_is_scored_as_the_same_rows_in_a_file(built):
    table = fresh()
    expected = built.score(table=save(table, built.path / "fresh.csv")).to_pandas()
    assert expected.id.tolist() == table.id.tolist()
    for form, convert in FORMS.items():
        pd.testing.assert_frame_equal(built.score(table=convert(table)).to_pandas(), expected, obj=form)
    assert copies(built) == []


def test_a_gap_among_integer_ids_leaves_the_others_as_they_are(built):
    table = fresh(50)
    scores = built.score(table=table.assign(id=table.id.astype(int).where(table.index != 3))).to_pandas()
    assert scores.id.drop(3).tolist() == table.id.drop(3).tolist()
    assert scores.left_off[3] == "no id"


def test_what_arrow_has_no_type_for_becomes_text_and_zones_are_kept(tmp_path):
    moments = pd.to_datetime(["2026-03-01 00:30", None]).tz_localize("Asia/Tokyo")
    frame = pd.DataFrame(
        {
            "band": pd.cut([1, np.nan], [0, 5]),
            "month": pd.PeriodIndex(["2026-03", None], freq="M"),
            "long": [10**20, None],
            "seen": [datetime(2026, 3, 1), 0],
            "at": moments,
            7: [[1], [2]],
        },
        index=pd.RangeIndex(5, 7, name="customer"),
    )
    save_frame(frame, tmp_path / "saved.parquet")
    assert pq.read_table(tmp_path / "saved.parquet").to_pydict() == {
        "customer": [5, 6],
        "band": ["(0, 5]", None],
        "month": ["2026-03", None],
        "long": ["100000000000000000000", None],
        "seen": ["2026-03-01 00:00:00", "0"],
        "at": [moments[0], None],
        "7": [[1], [2]],
    }


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.drop(columns="income"), '^the DataFrame: has no column "income"'),
        (
            lambda table: table.assign(income=[0.5, "lots", *table.income[2:]]),
            '^the DataFrame, row 2: column "income" holds "lots"',
        ),
        (lambda table: table.rename(columns={"noise": "id"}), '^the DataFrame: has more than one column named "id"'),
        (lambda table: table[:0], "^the DataFrame: has a header and no rows"),
        (lambda table: pd.DataFrame(), "^the DataFrame: has no columns"),
        (lambda table: table.id, "this is a Series"),
        (lambda table: pl.from_pandas(table).lazy(), "this is a LazyFrame"),
        (lambda table: pl.DataFrame({"id": pl.Series([object()], dtype=pl.Object)}), "holds Python objects"),
    ],
)
def test_an_error_names_the_dataframe_and_leaves_no_copy(built, spoil, message):
    with pytest.raises(InputError, match=message):
        built.target_list("offer", table=spoil(fresh(20)))
    assert copies(built) == []


def test_init_keeps_a_copy_that_gives_the_files_dataset(tmp_path):
    table = contacts(3000, seed=1)
    from_frame, from_file = Workspace(tmp_path / "frame"), Workspace(tmp_path / "file")
    made = from_frame.init(table.set_axis(table.index[::-1]), "y", id="id", ordered=True)
    from_file.init(save(table, tmp_path / "past.parquet"), "y", id="id", ordered=True)
    assert (made.product, made.table) == ("y", from_frame.path / "data" / "y.parquet")
    pd.testing.assert_frame_equal(from_frame.dataset("y").to_pandas(), from_file.dataset("past").to_pandas())


def test_a_refused_init_and_an_experiment_leave_no_folder(tmp_path):
    workspace, table = Workspace(tmp_path / "none"), contacts(2000, seed=1)
    with pytest.raises(InputError, match=r'^the DataFrame: has no column "bought"'):
        workspace.init(table, "bought")
    roles = {"arm": "channel", "control": "sms", "outcome": "y"}
    expected = workspace.read_experiment(save(table, tmp_path / "arms.csv"), **roles)
    assert workspace.read_experiment(table, **roles) == expected
    assert not workspace.path.exists()


def holds(workspace, id):
    files = [path for path in workspace.path.rglob("*") if path.suffix in (".parquet", ".csv")]
    tables = {path: pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path) for path in files}
    return [path for path, table in tables.items() if (table.astype(str) == id).any(axis=None)]


def test_a_committed_list_keeps_its_frame_for_recheck_and_erase_cleans_it(built):
    table = fresh()
    result = built.target_list("offer", table=table, top=100, commit="march")
    with pytest.raises(InputError, match="is committed"):
        built.target_list("offer", table=table, top=5, commit="march")
    assert copies(built) == ["scores"]

    listed = result.to_pandas().merge(table, on="id")
    edit_product(built, eligible="region <> 1")
    assert built.recheck("march").withdrawn == (listed.region == 1).sum() > 0
    assert result.to_pandas().id.tolist() == listed.id[listed.region != 1].tolist()

    gone = result.to_pandas().id[0]
    assert len(holds(built, gone)) >= 3
    erased = built.erase(ids=pd.DataFrame([gone]))
    assert (erased.customers, erased.still_in, holds(built, gone)) == (1, [], [])
    assert built.recheck("march").withdrawn == 0


def test_a_campaign_and_its_outcomes_from_frames(tmp_path):
    workspace = Workspace(tmp_path)
    write_yaml(tmp_path / "propensity.yaml", {"customer_id": "id", "channels": {"sms": {"cost": 0.1}}})
    write_yaml(tmp_path / "products" / "a.yaml", {"margin": 10})
    write_yaml(tmp_path / "campaigns" / "march.yaml", {"date": "2020-03-01", "control": 0.3})
    scores = pd.DataFrame({"id": np.arange(200.0), "product": "a", "channel": "sms", "probability": 0.2})
    expected = workspace.campaign("march", scores=save(scores, tmp_path / "scores.csv")).lists[0].read_text()
    assert workspace.campaign("march", scores=scores).lists[0].read_text() == expected
    assert copies(workspace) == []
    for _ in range(2):
        assert workspace.campaign("march", scores=pl.from_pandas(scores), commit=True).lists[0].read_text() == expected
    [kept] = tmp_path.rglob("given-as-*")
    assert tmp_path / json.loads((tmp_path / "lists/march/manifest.json").read_bytes())["scores"]["path"] == kept

    buyers = pd.DataFrame({"id": range(0, 200, 3)})
    from_file = workspace.readout("march", outcomes=save(buyers, tmp_path / "buyers.csv"))
    assert workspace.readout("march", outcomes=buyers).overall == from_file.overall is not None
    assert not any("given-as-" in page.read_text() for page in (tmp_path / "reports").rglob("*.html"))

    workspace.erase(ids=pd.DataFrame([5]))  # pandas calls the column 0, which is another customer's id
    assert set(scores.id) - set(pd.read_parquet(kept).id) == {5}
