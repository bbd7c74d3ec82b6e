"""The adapter's ops, modes, recipes and replays, checked by a double of the library."""

import json
import sys

import pytest

from support import BUILD, ROOT, python_path, require_cuda, run
from support.cudart import cudart_env

CHECKER = BUILD / "tests" / "doubles" / "librecipes.so"


def run_script(name, *words, **env):
    env["PYTHONPATH"] = python_path(BUILD / "lib" / "ebbtide" / "python")
    return run(sys.executable, ROOT / "tests" / "scripts" / name, CHECKER, *words, env=env)


def assert_cases_pass(done, at_least):
    errors = json.loads(done.stdout)
    assert len(errors) >= at_least
    assert not any(errors.values()), "\n".join(f"{k}: {v}" for k, v in errors.items() if v)


@pytest.mark.oldest
def test_every_listed_operator_replays_exactly_and_declares_its_writes():
    run_script("recipe_sweep.py")


@pytest.mark.oldest
def test_offers_modes_and_restored_state():
    done = run_script("recipe_cases.py")
    assert_cases_pass(done, 40)
    assert "cannot run aten::sin again to rebuild a tensor: ebbtide: out of memory" in done.stderr


@pytest.mark.oldest
def test_replays_on_the_gpu():
    require_cuda()
    assert_cases_pass(run_script("recipe_cuda_cases.py", "cuda", **cudart_env(devices=2)), 8)
