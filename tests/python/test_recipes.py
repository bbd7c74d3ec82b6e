"""The adapter's ops, modes, recipes and replays, checked by a double of the library."""

import json
import sys

from support import BUILD, ROOT, python_path, run

CHECKER = BUILD / "tests" / "doubles" / "librecipes.so"


def run_script(name):
    env = {"PYTHONPATH": python_path(BUILD / "lib" / "ebbtide" / "python")}
    return run(sys.executable, ROOT / "tests" / "scripts" / name, CHECKER, env=env)


def test_every_listed_operator_replays_exactly_and_declares_its_writes():
    run_script("recipe_sweep.py")


def test_offers_modes_and_restored_state():
    done = run_script("recipe_cases.py")
    errors = json.loads(done.stdout)
    assert len(errors) > 40
    assert not any(errors.values()), "\n".join(f"{k}: {v}" for k, v in errors.items() if v)
    assert "cannot run aten::sin again to rebuild a tensor: ebbtide: out of memory" in done.stderr
