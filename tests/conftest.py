import os

# Tests run in two processes, and boosters that fight over cores are many times slower.
os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")
# A new MLflow database takes seconds to make; the tests of tracking turn it back on.
os.environ["PROPENSITY_TRACKING"] = "off"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

import pickle
import shutil

import pytest
from filelock import FileLock
from hypothesis import settings

from propensity import Workspace
from tests.support import contacts, require, table_workspace
from tests.targeting import company

pytest.register_assert_rewrite("tests.targeting.contract")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The longest file goes first, so that one process is not left running it alone at the end."""
    items.sort(key=lambda item: item.path.name != "test_spark.py")


@pytest.fixture(scope="session")
def built_once(tmp_path_factory):
    workspace = table_workspace(tmp_path_factory.mktemp("built"), contacts(12_000, seed=1), id="id", channel="channel")
    workspace.build()
    return workspace


@pytest.fixture
def built(built_once, tmp_path):
    """A copy, in another folder, of a workspace with one built product, `offer`."""
    return Workspace(shutil.copytree(built_once.path, tmp_path / "workspace"))


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = require(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=quiet)


def build_telecom(folder):
    from propensity.demo.company import write_company
    from propensity.demo.world import World

    workspace = Workspace(folder)
    history = write_company(workspace.path, World(8_000))
    for name in ("phone_insurance", "books", "parking"):
        (workspace.path / "products" / f"{name}.yaml").unlink()
    assert not workspace.build().failed
    return history


@pytest.fixture(scope="session")
def telecom_once(tmp_path_factory):
    """It is slow to build, so the first test process that needs it builds it for both."""
    base = tmp_path_factory.getbasetemp()
    shared = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared-telecom"
    history = shared.with_suffix(".pickle")
    with FileLock(shared.with_suffix(".lock")):
        if not history.exists():
            shared.mkdir(exist_ok=True)
            history.write_bytes(pickle.dumps(build_telecom(shared)))
    return Workspace(shutil.copytree(shared, base / "telecom")), pickle.loads(history.read_bytes())


@pytest.fixture
def telecom(telecom_once, tmp_path):
    """A copy of the example company, small, with `roaming` and `video` built."""
    return Workspace(shutil.copytree(telecom_once[0].path, tmp_path / "telecom"))


@pytest.fixture(scope="session")
def unruled_once(tmp_path_factory):
    return company.train(tmp_path_factory.mktemp("unruled"))


@pytest.fixture
def unruled(unruled_once, tmp_path):
    """A copy of a small company with one product from logs, and no rules yet."""
    return Workspace(shutil.copytree(unruled_once.path, tmp_path / "unruled"))


@pytest.fixture(scope="session")
def planted_once(unruled_once, tmp_path_factory):
    return company.plant(
        Workspace(shutil.copytree(unruled_once.path, tmp_path_factory.mktemp("planted") / "it")), seed=0
    )


@pytest.fixture
def planted(planted_once, tmp_path):
    """The same company with every rule in force, and whom each should stop."""
    return company.Planted(
        Workspace(shutil.copytree(planted_once.workspace.path, tmp_path / "planted")), planted_once.rules
    )
