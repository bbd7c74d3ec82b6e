import os
import uuid
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")
from support import python_path  # noqa: E402

pytest_plugins = ["support.recorded_jobs"]
os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # tests share the cores
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's threads spin as it is imported
os.environ.setdefault("EBBTIDE_DEADLINE_FACTOR", "100")  # so that no plan depends on the load
os.environ["PYTHONPATH"] = python_path(Path(__file__).parent / "support" / "startup")


def pytest_collection_modifyitems(items):
    """The longest come first, so that no core is left to finish them alone."""
    items.sort(key=lambda item: item.path.name != "test_unit.py")


@pytest.fixture(autouse=True)
def _own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EBBTIDE_JOB", str(uuid.uuid4()))  # so `ctl all` reaches only the test's own
    for name in ("EBBTIDE_PLAN", "EBBTIDE_BUDGET", "EBBTIDE_SWAP", "EBBTIDE_RECOMPUTE"):
        monkeypatch.delenv(name, raising=False)
    assert "EBBTIDE_SPOOL" not in os.environ
