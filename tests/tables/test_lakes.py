"""Folders as Delta, Spark and Hive write them."""

import json
import struct
import sys
import zlib
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from propensity import InputError
from propensity.specs.source import Place
from propensity.tables.files import open_files
from tests.support import dataset_of, edit_yaml, log_workspace, save, write_yaml

END = [("z", "2026-12-31", 1)]
CONTACTS = [(who, "2025-03-10", "sms") for who in "abc"]
MAPPED = {"delta.columnMapping.mode": "name"}


def features(folder, path, **spec):
    workspace = log_workspace(folder, CONTACTS, END)
    write_yaml(folder / "features" / "t.yaml", {"path": path, **(spec or {"kind": "static"})})
    return workspace


def values(workspace, column="x"):
    return dataset_of(workspace)[0][column].fillna(-1).tolist()


def read(folder, path, column="x"):
    return sorted(open_files(Place(path=path), folder).read([column])[column].to_pylist(), key=str)


@pytest.mark.parametrize("configuration", [{}, MAPPED], ids=["plain", "mapped"])
@pytest.mark.parametrize("path", ["the lake", "the lake/**/*.parquet", "the l*"])
def test_a_delta_table_is_its_live_rows(tmp_path, path, configuration):
    lake, options = tmp_path / "the lake", {"partition_by": "day", "configuration": configuration}
    write_deltalake(lake, pa.table({"id": list("abc"), "day": ["2025-03-01"] * 3, "x": [7, 8, 9]}), **options)
    rows = pa.table({"id": list("abca"), "day": ["2025-03-01"] * 3 + ["2025-04-01"], "x": [1, 2, 3, 4]})
    write_deltalake(lake, rows, mode="overwrite", partition_by="day")
    DeltaTable(lake).delete("id = 'b'")
    assert read(tmp_path, path) == [1, 3, 4]
    assert values(features(tmp_path, path, partition_col_name="day")) == [1, -1, 3]


def test_a_folder_inside_a_delta_table_and_a_column_added_later(tmp_path):
    write_deltalake(tmp_path / "t", pa.table({"id": ["a", "b"], "shop": ["a b:c", "d"]}), partition_by="shop")
    later = pa.table({"id": ["c"], "shop": ["d"], "x": [3]})
    write_deltalake(tmp_path / "t", later, mode="append", schema_mode="merge", partition_by="shop")
    DeltaTable(tmp_path / "t").optimize.compact()
    assert read(tmp_path, "t") == [3, None, None]
    assert read(tmp_path, "t", "shop") == ["a b:c", "d", "d"]
    assert read(tmp_path, "t/shop=d", "id") == ["b", "c"]


def test_rows_under_a_deletion_vector_are_gone_though_no_file_changed(tmp_path):
    lake = tmp_path / "t"
    rows = pa.table({"id": list("abc"), "x": [1, 2, 3]})
    write_deltalake(lake, rows, configuration={"delta.enableDeletionVectors": "true"})
    workspace = features(tmp_path, "t", kind="static", types={"x": "number"})
    assert values(workspace) == [1, 2, 3]
    # deltalake reads these but does not write them: a roaring bitmap that holds the one row 1.
    bitmap = struct.pack("<IQI", 1681511377, 1, 0) + struct.pack("<IIHHIH", 12346, 1, 0, 0, 16, 1)
    stored = b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    (lake / "deletion_vector_00000000-0000-0000-0000-000000000000.bin").write_bytes(stored)
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1, "sizeInBytes": len(bitmap), "cardinality": 1}
    actions = map(json.loads, (lake / "_delta_log" / f"{0:020}.json").read_text().splitlines())
    [added] = [action["add"] for action in actions if "add" in action]
    commit = [{"remove": {"path": added["path"], "dataChange": True}}, {"add": added | {"deletionVector": vector}}]
    (lake / "_delta_log" / f"{1:020}.json").write_text("\n".join(map(json.dumps, commit)))
    assert values(workspace) == values(features(tmp_path, "t")) == [1, -1, 3]


def test_delta_without_its_extra_says_what_to_install(tmp_path, monkeypatch):
    write_deltalake(tmp_path / "t", pa.table({"x": [1]}))
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(InputError, match=r"is a Delta table.*\[delta\]"):
        read(tmp_path, "t")


@pytest.mark.parametrize("path", ["t", "t/data/*"])
@pytest.mark.parametrize(
    ("marker", "name"),
    [
        ("metadata/00001-a.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("schema/schema-0", "Paimon"),
        ("data/delta_0000002_0000002_0000/bucket_00000", "transactional Hive"),
        ("data/more/part-1.orc", "part-1.orc"),
        ("data/more/000001_0", "000001_0"),
    ],
)
def test_what_cannot_be_read_rightly_is_named(tmp_path, path, marker, name):
    save({"x": [1]}, tmp_path / "t" / "data" / "part-0.parquet")
    (file := tmp_path / "t" / marker).parent.mkdir()
    file.write_text("a\x011")
    with pytest.raises(InputError, match=name):
        read(tmp_path, path)


@pytest.mark.parametrize("path", ["t", "t/**/*0*", "t/*/"])
def test_parts_with_no_suffix_are_read_and_unfinished_attempts_are_not(tmp_path, path):
    folder = tmp_path / "t" / "_shop=1"
    save({"x": [1]}, folder / "part-0.parquet")
    save({"x": [2]}, folder / "part.parquet").rename(folder / "000000_0")
    save({"x": [9]}, tmp_path / "t" / "_temporary" / "0" / "task_1" / "part-0.parquet")
    (folder / "README").write_text("Usage by shop")
    assert read(tmp_path, path) == [1, 2]


def test_a_half_written_partition_is_late_and_is_not_used(tmp_path):
    workspace = features(tmp_path, "t", partition_col_name="day")
    save({"id": list("abc"), "x": 1}, tmp_path / "t" / "day=2025-02-01" / "part.parquet").with_name("_SUCCESS").touch()
    newest = save({"id": ["a"], "x": 2}, tmp_path / "t" / "day=2025-03-01" / "part.parquet")
    checked = workspace.check(date="2025-03-10")
    assert checked.status == 75
    assert any("day=2025-03-01" in finding.message and "_SUCCESS" in finding.message for finding in checked.findings)
    assert values(workspace) == [1, 1, 1]
    newest.with_name("_SUCCESS").touch()
    assert values(workspace) == [2, -1, -1]


@pytest.mark.parametrize("settings", [{}, {"types": {"id": "category"}}], ids=["in place", "typed"])
def test_int96_times_are_instants_and_reach_the_year_9999(tmp_path, settings):
    def write(name, column, moments):
        rows = pa.table(
            {"id": ["a", "b"], column: pa.array(moments, pa.timestamp("us", "UTC")), "channel": ["sms"] * 2}
        )
        pq.write_table(rows, tmp_path / name, use_deprecated_int96_timestamps=True, store_schema=False)
        return {"path": name, **settings}

    company = {
        "timezone": "America/New_York",
        "contacts": write("sent.parquet", "at", [datetime(2025, 3, 11, 2, tzinfo=UTC)] * 2),
        "customers": write("people.parquet", "left", [datetime(year, 12, 31, tzinfo=UTC) for year in (9999, 2024)]),
    }
    company["customers"]["until"] = "left"
    table, _ = dataset_of(log_workspace(tmp_path, CONTACTS, END, company=company))
    assert table[["id", "date"]].to_numpy().tolist() == [["a", "2025-03-10"]]


@pytest.mark.parametrize(("scale", "types"), [(3, {}), (10, {}), (3, {"at": "date"}), (10, {"at": "date"})])
def test_decimal_ids_are_whole_numbers(tmp_path, scale, types):
    workspace = log_workspace(tmp_path, [], [(70, "2025-03-11", 1), (0, "2026-12-31", 1)])
    ids = pa.array(map(Decimal, (0, 70)), pa.decimal128(38, scale))
    pq.write_table(pa.table({"id": ids, "at": ["2025-03-10"] * 2}), tmp_path / "sent.parquet")
    edit_yaml(tmp_path / "propensity.yaml", contacts={"path": "sent.parquet", "time": "at", "types": types})
    assert dataset_of(workspace)[0][["id", "label"]].to_numpy().tolist() == [["0", 0], ["70", 1]]


def test_a_half_written_day_of_a_log_is_late_once_it_is_needed(tmp_path):
    workspace = log_workspace(tmp_path, CONTACTS, company={"purchases": {"path": "sales"}})
    for day in ("2025-03-30", "2025-03-31", "2025-04-01"):
        file = save({"id": list("abc"), "at": day, "amount": 1}, tmp_path / "sales" / f"day={day}" / "part.parquet")
        file.with_name("_SUCCESS").touch()
    file.with_name("_SUCCESS").unlink()
    for day, is_late in [("2025-04-01", False), ("2025-04-02", True)]:
        late = [finding.message for finding in workspace.check(date=day).findings if finding.level == "late"]
        assert any(message.startswith("sales/day=2025-04-01: is only partly written") for message in late) == is_late


def test_a_file_that_is_damaged_inside_is_refused_in_plain_words(tmp_path):
    workspace = log_workspace(tmp_path, CONTACTS, END, suffix=".parquet")
    content = (tmp_path / "purchases.parquet").read_bytes()
    (tmp_path / "purchases.parquet").write_bytes(content[:4] + b"\xff" * 60 + content[64:])
    with pytest.raises(InputError, match=r"purchases\.parquet: is not a whole Parquet file"):
        dataset_of(workspace)
