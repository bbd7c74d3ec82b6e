import os

import pytest

pytest.register_assert_rewrite("support", "steering")


@pytest.fixture(autouse=True)
def _own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("EBBTIDE_PLAN", "EBBTIDE_BUDGET"):
        monkeypatch.delenv(name, raising=False)
    assert "EBBTIDE_SPOOL" not in os.environ
