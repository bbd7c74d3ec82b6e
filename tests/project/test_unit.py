"""The C unit tests (test_*.c), a group at a time, so that they share the cores with the rest."""

import re

import pytest

from support import BUILD, ROOT, run

GROUPS = sorted(path.stem.removeprefix("test_") for path in ROOT.glob("tests/**/test_*.c"))


@pytest.mark.parametrize("group", GROUPS)
def test_group(group):
    done = run("sh", "-c", '"$0" >&2', BUILD / "tests" / "unit", env={"CK_RUN_CASE": group})
    assert re.search(r"100%: Checks: [1-9]", done.stderr)
