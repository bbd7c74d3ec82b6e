"""Removes each thing that a replay restores or leaves alone, and requires a case to fail."""

import json
import shutil
import sys

import pytest

from support import BUILD, ROOT, python_path, run, thorough

SOURCE = ROOT / "src" / "python" / "ebbtide_torch" / "recipe.cpp"
CASES = [ROOT / "tests" / "scripts" / "recipe_cases.py", BUILD / "tests/doubles/librecipes.so"]

# By the case that notices: some text, an expression in it, and what takes that expression's place.
GUARDS = {
    "the_bits_do_not_follow_a_new_thread_count": (
        "threads.emplace({})",
        "*cpu_settings",
        "CpuThreadSettings::current()",
    ),
    "a_replay_is_invisible": ("{} |", "c10::autocast_dispatch_keyset", "DispatchKeySet()"),
    "restores_default_dtype": (
        "process({})",
        "process_settings",
        "*new auto(ProcessSettings::current())",  # the guard keeps a reference
    ),
    "restores_grad_mode": ("isolation({})", "autograd_modes", "current_autograd_modes()"),
    "a_replay_leaves_the_generators_alone": ("? {} :", "&own_generator", "nullptr"),
}


@pytest.fixture(scope="module")
def switchable(tmp_path_factory):
    """The environment of an adapter that lacks the guard named by REMOVED, compiled only once."""
    path, source = tmp_path_factory.mktemp("switchable"), SOURCE.read_text()
    for case, (text, guard, without) in GUARDS.items():
        choice = f'(!std::strcmp(std::getenv("REMOVED"), "{case}") ? {without} : {guard})'
        source = source.replace(text.format(guard), text.format(choice))
    packages = shutil.copytree(BUILD / "lib", path / "lib") / "ebbtide" / "python"
    (packages / "ebbtide_torch" / SOURCE.name).write_text(source)
    return {"PYTHONPATH": python_path(packages), "EBBTIDE_CACHE_DIR": str(path / "cache")}


def errors_without(guard, env):
    return json.loads(run(sys.executable, *CASES, env=env | {"REMOVED": guard}).stdout)


def test_each_guard_is_still_in_the_source():
    for text, guard, _ in GUARDS.values():
        assert SOURCE.read_text().count(text.format(guard)) == 1, guard


@thorough
def test_the_adapter_passes_with_every_guard(switchable):
    assert not any(errors_without("none", switchable).values())


@thorough
@pytest.mark.parametrize("case", GUARDS)
def test_a_guard_cannot_be_removed(switchable, case):
    assert errors_without(case, switchable)[case]
