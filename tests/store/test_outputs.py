"""Nothing of the user's is lost, or made more readable."""

import stat
import sys

import pytest

from propensity import InputError, Workspace, cf
from propensity.reporting import campaign as campaign_report
from propensity.store.layout import Layout
from propensity.store.outputs import Output, written_outputs
from propensity.tables import atomic
from tests.campaign.test_campaign import company, numbered, run
from tests.support import command, contacts, save, snapshot, write_yaml

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no permission bits")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def layout(tmp_path):
    purchases = {"path": "logs/sales_*.csv", "time": "at", "join": {"path": "items.csv", "using": "sku"}}
    write_yaml(tmp_path / "propensity.yaml", {"purchases": purchases, "opt_outs": [{"path": "stop\\web"}]})
    write_yaml(tmp_path / "features" / "app.yaml", {"path": "lake/**/part*.parquet", "a mistake": 1})
    write_yaml(tmp_path / "products" / "tv.yaml", {"contacts": {"path": "calls.csv"}})
    write_yaml(tmp_path / "campaigns" / "may.yaml", {"table": "may.csv", "suppress": [{"path": "complaints.csv"}]})
    return Layout(tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        "logs/sales_2025.csv",
        "logs/../logs/SALES_new.csv",
        "items.csv",
        "stop/web/2026/a.csv",
        "lake/day=1/hour=2/part-0.parquet",
        "calls.csv",
        "may.csv",
        "complaints.csv",
        "ledger/march/sms.csv",
        "models/tv/v1/x.csv",
    ],
)
def test_what_the_workspace_reads_or_keeps_is_not_written_to(layout, name):
    with pytest.raises(InputError, match="Write to another"):
        Output(layout, layout.root / name)
    with pytest.raises(InputError, match="Write to another"):  # from another workspace
        Output(Layout(layout.root / "elsewhere"), layout.root / name)


def test_neighbours_of_sources_may_be_written_but_not_a_file_behind_a_link(layout):
    for name in ("logs/list.csv", "lake/summary.parquet", "stop/list.csv", "lists/tv.csv"):
        assert Output(layout, layout.root / name).path.name
    real = save({"id": [1]}, layout.root / "archive" / "2024.csv")
    (layout.root / "logs").mkdir()
    (layout.root / "logs" / "sales_2024.csv").symlink_to(real)
    with pytest.raises(InputError, match="would be lost"):
        Output(layout, real)


def test_a_spec_that_cannot_be_read_protects_every_file_that_is_not_ours(layout):
    (layout.root / "products" / "radio.yaml").write_text("table: {path: radio.csv")
    with pytest.raises(InputError, match=r"radio\.yaml.*is not replaced"):
        Output(layout, save({"id": [1]}, layout.root / "radio.csv"))


def test_a_campaigns_files_and_a_recommenders_inputs_are_not_replaced(tmp_path):
    workspace = company(tmp_path, numbered(40), {"control": 0.3})
    run(workspace, commit=True)
    for name in ("a_1.csv", "a_2.csv"):
        save({"user": [1, 2], "item": [1, 2]}, tmp_path / "events" / name)
    before = snapshot(tmp_path)
    for file in ("sms.csv", "control/held_out.csv"):
        with pytest.raises(InputError, match='file of the campaign "march"'):
            workspace.target_list("a", scores=tmp_path / "scores.csv", out=tmp_path / "lists" / "march" / file)
    with pytest.raises(InputError, match="would be lost"):
        cf.recommend(tmp_path / "events" / "a_*.csv", user="user", item="item", out=tmp_path / "events" / "a_1.csv")
    assert snapshot(tmp_path) == before


def test_default_names_do_not_collide_and_every_output_can_be_found_again(built):
    names = ["list_01.03.2026.csv", "list_01.04.2026.csv", "list_01.04.2026.parquet", "north/list_01.03.2026.csv"]
    tables = [save(contacts(5, seed=2), built.path / name) for name in names]
    paths = [built.score(table=table).path for table in tables]
    assert [path.name for path in paths[:2]] == ["list_01.03.2026.parquet", "list_01.04.2026.parquet"]
    assert len(set(paths)) == 4
    assert [built.score(table=table).path for table in tables] == paths
    assert {(output.path, *output.ids) for output in written_outputs(Layout(built.path))} == {
        (path, "id") for path in paths
    }


@posix_only
def test_a_copy_or_a_rewritten_file_is_no_more_readable(tmp_path):
    private = save(contacts(50, seed=1), tmp_path / "private.csv")
    private.chmod(0o600)
    assert mode(Workspace(tmp_path / "new").init(private, "y").table) == 0o600

    workspace = company(tmp_path / "shop", numbered(10))
    run(workspace)
    out, folder = workspace.path / "list.csv", workspace.path / "lists" / "march"
    out.touch(0o640)
    folder.chmod(0o750)
    (folder / "sms.csv").chmod(0o600)
    workspace.target_list("a", scores=workspace.path / "scores.csv", out=out)
    run(workspace, commit=True)
    assert [mode(path) for path in (out, folder, folder / "sms.csv")] == [0o640, 0o750, 0o600]


@posix_only
def test_the_cached_copy_of_a_source_is_no_more_readable(tmp_path):
    workspace = company(tmp_path, numbered(10))
    (tmp_path / "scores.csv").chmod(0o600)
    run(workspace)
    assert {mode(path) for path in (tmp_path / ".cache" / "tables").glob("*.parquet")} == {0o600}


def test_a_full_disk_after_a_commit_says_that_it_was_committed(tmp_path, monkeypatch):
    def full(*arguments, **options):
        raise OSError(28, "No space left on device")

    company(tmp_path, numbered(10))
    arguments = "-C", tmp_path, "campaign", "march", "--scores", tmp_path / "scores.csv", "--commit"
    with monkeypatch.context() as patched:
        patched.setattr(atomic, "_flush", full)
        assert "Nothing was written" in command(*arguments).stderr
    monkeypatch.setattr(campaign_report, "write_with_json", full)
    outcome = command(*arguments)
    assert outcome.exit_code == 1
    assert all(words in outcome.stderr for words in ("ledger/march", "lists/march", "The ledger has recorded it"))
