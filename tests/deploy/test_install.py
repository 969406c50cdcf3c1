"""Installs that differ from a developer's."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

import propensity
from tests.support import contacts, in_new_process, require, table_workspace

PROJECT = Path(__file__).parents[2]
[LIGHTAUTOML] = tomllib.loads((PROJECT / "pyproject.toml").read_text())["dependency-groups"]["lightautoml"]
COMPILE = """
import numpy as np
from propensity.affinity import kernels
from propensity.model.kernels import add_by_bin
totals = np.zeros(2, np.int32)
add_by_bin(np.array([1, 0], np.uint8), np.array([5, 7], np.int32), totals)
print(totals, add_by_bin.stats.cache_path)
"""
WITHOUT_OPENMP = """
import sys
from propensity.cli.main import main
def refuse(event, details):
    if event == "ctypes.dlopen" and "lib_lightgbm" in str(details[0]):
        raise OSError(f"dlopen({details[0]}, 0x0006): Library not loaded: @rpath/libomp.dylib")
sys.addaudithook(refuse)
main()
"""
WITHOUT_LIGHTAUTOML = """
import sys
from propensity.cli.main import main
class Absent:
    def find_spec(name, path, target):
        if name == "lightautoml":
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent)
main()
"""


def test_loops_compile_where_nothing_can_be_written(tmp_path):
    """Permissions mean nothing to root, so a file stands where each cache folder would go."""
    package = shutil.copytree(
        Path(propensity.__file__).parent, tmp_path / "propensity", ignore=shutil.ignore_patterns("__pycache__")
    )
    for blocked in (package / "model" / "__pycache__", package / "affinity" / "__pycache__", tmp_path / "home"):
        blocked.touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "home"))
    run = in_new_process("-c", COMPILE, cwd=tmp_path, env=os.environ | homes)
    assert run.stdout == "[7 5] None\n", run.stderr


@pytest.mark.parametrize(
    ("program", "advice"),
    [(WITHOUT_OPENMP, "lacks the OpenMP library"), (WITHOUT_LIGHTAUTOML, f"pip install --no-deps {LIGHTAUTOML}`")],
    ids=["OpenMP", "LightAutoML"],
)
def test_a_missing_library_gives_one_message(tmp_path, program, advice):
    table_workspace(tmp_path, contacts(1200, 1), id="id")
    shutil.copy(tmp_path / "products" / "offer.yaml", tmp_path / "products" / "other.yaml")
    run = in_new_process("-c", program, "-C", tmp_path, "build")
    assert run.returncode == 2, run.stderr
    assert run.stderr.count(advice) == 1
    assert "Traceback" not in run.stderr


def index_with_torch(folder, version, source):
    """A package index on disk, whose torch holds only the name of its source."""
    (folder / "torch").mkdir(parents=True)
    name = f"torch-{version}-py3-none-any.whl"
    with zipfile.ZipFile(folder / "torch" / name, "w") as wheel:
        wheel.writestr("source.txt", source)
        wheel.writestr(f"torch-{version}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {version}")
        wheel.writestr(f"torch-{version}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"torch-{version}.dist-info/RECORD", "")
    (folder / "torch" / "index.html").write_text(f'<!DOCTYPE html><a href="{name}">{name}</a>')
    return folder.as_uri()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a GPU build by default")
@pytest.mark.parametrize(
    ("usual_build", "other_build", "expected"), [("+cpu", "+cpu", ["usual"]), ("", "+cpu", ["other"]), ("", "", [])]
)
def test_torchs_cpu_build_is_taken_from_the_first_index_that_has_it(tmp_path, usual_build, other_build, expected):
    version = max(re.findall(r"(?m)^torch==([\d.]+)", (PROJECT / "constraints.txt").read_text()))
    environment = {
        "PATH": os.environ["PATH"],
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_INDEX_URL": index_with_torch(tmp_path / "usual", version + usual_build, "usual"),
        "TORCH_INDEX": index_with_torch(tmp_path / "other", version + other_build, "other"),
    }
    script = [require(shutil.which("sh"), "sh"), PROJECT / "scripts" / "install-cpu-torch.sh"]
    run = subprocess.run(
        [*script, sys.executable, "--target", tmp_path / "site"], env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert [file.read_text() for file in tmp_path.glob("site/source.txt")] == expected
    assert ("GPU build" in run.stderr) == (not expected)
