"""What we may not read is never taken to be empty, since nobody in it would then be left off."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import require, save, write_yaml

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")

TRY_EACH = """
import json, sys
from pathlib import Path
from propensity import InputError
from propensity.store.layout import Layout
from propensity.store.ledger import Ledger
from propensity.tables.files import source_files
root = Path(sys.argv[1])
layout = Layout(root)
for call in sys.argv[2:]:
    try:
        print(json.dumps(len(eval(call))))
    except InputError as error:
        print(json.dumps(str(error)))
"""


def outcomes(root, *calls):
    """The length of what each call gives, or its error. Root first gives up its right to read everything."""
    without_rights = []
    if os.geteuid() == 0:
        without_rights = [require(shutil.which("setpriv"), "setpriv"), "--bounding-set=-dac_override,-dac_read_search"]
    run = subprocess.run(
        [*without_rights, sys.executable, "-c", TRY_EACH, root, *calls], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    return [json.loads(line) for line in run.stdout.splitlines()]


@pytest.mark.parametrize("mode", [0o700, 0o400, 0o000], ids=["open", "only listed", "closed"])
def test_a_source_is_read_whole_or_not_at_all(tmp_path, mode):
    for folder in ("web", "shops", "_temporary"):
        save({"id": ["a"]}, tmp_path / "out" / folder / "ids.csv")
    (tmp_path / "out" / "_temporary").chmod(0)
    (tmp_path / "out" / "shops").chmod(mode)
    paths = ["out", "out/*", "out/*/*.csv", "out/*/ids.csv", "out/**/*.csv", f"{tmp_path}/o*/*/ids.csv"]
    found = outcomes(tmp_path, *(f"source_files({path!r}, root)" for path in paths))
    if mode == 0o700:
        assert found == [2] * len(paths)
    else:
        assert ["shops" in str(outcome) and "cannot be read" in outcome for outcome in found] == [True] * len(paths)


def test_closed_rules_specs_and_campaigns_are_refused(tmp_path):
    write_yaml(tmp_path / "shared" / "rules.yaml", {"opt_outs": {"path": "out.csv"}})
    (tmp_path / "propensity.yaml").symlink_to(tmp_path / "shared" / "rules.yaml")
    for folder in ("products", "ledger"):
        (tmp_path / folder).mkdir()
    calls = "layout.company.opt_outs", "layout.spec_files('products')", "Ledger(layout).campaigns()"
    assert outcomes(tmp_path, *calls) == [1, 0, 0]
    for folder in ("shared", "products", "ledger"):
        (tmp_path / folder).chmod(0)
    for name, outcome in zip(("propensity.yaml", "products", "ledger"), outcomes(tmp_path, *calls), strict=True):
        assert f"{name}: cannot be read" in outcome


def test_a_link_that_leads_nowhere_is_refused(tmp_path):
    save({"id": ["a"]}, tmp_path / "out" / "web.csv")
    (tmp_path / "out" / "shops.csv").symlink_to(tmp_path / "unplugged" / "shops.csv")
    [outcome] = outcomes(tmp_path, "source_files('out', root)")
    assert "shops.csv: cannot be read" in outcome
