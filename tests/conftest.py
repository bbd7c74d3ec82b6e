import os
import uuid

import pytest

pytest.register_assert_rewrite("support", "faults")
pytest_plugins = ["steering"]
os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # tests share the cores


@pytest.fixture(autouse=True)
def _own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EBBTIDE_JOB", str(uuid.uuid4()))  # so `ctl all` reaches only the test's own
    for name in ("EBBTIDE_PLAN", "EBBTIDE_BUDGET"):
        monkeypatch.delenv(name, raising=False)
    assert "EBBTIDE_SPOOL" not in os.environ
