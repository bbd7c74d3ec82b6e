"""Unmodified device="cuda" scripts under torch's CUDA wheel, on the doubles."""

import json
import re
import sys
import sysconfig
import venv
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import (
    BUILD,
    LIBRARY,
    NO_REBUILDS,
    ROOT,
    document,
    ebbtide,
    query,
    require_cuda,
    run,
    summary,
    thorough,
)
from support.cudart import cudart_env

require_cuda()

MIB = 1 << 20
SCRIPTS = ROOT / "tests" / "scripts"
TRAIN = [sys.executable, SCRIPTS / "cuda_train.py"]
FEATURES = [sys.executable, SCRIPTS / "cuda_allocator_features.py"]
KINDS = [sys.executable, SCRIPTS / "cuda_tensor_uses.py"]
COMPILED = [sys.executable, SCRIPTS / "cuda_compiled.py"]
STEPS, LAYERS, STASH_BYTES = 8, 6, 6 * MIB
ON_GPU = "timeline = (SELECT timeline FROM gpus)"


def steps(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def run_plan(plan, command, *options, **settings):
    words = ("--plan", plan, "--summary", "summary.json", "--force", *options)
    return ebbtide("run", *words, "--", *command, env=cudart_env(**settings))


def swapped_sizes(recording, plan):
    sizes = dict(query(recording, f"SELECT id, size_bytes FROM blocks WHERE {ON_GPU}"))
    return [sizes[int(swap["block"].split("#")[0])] for swap in plan["swaps"]]


def held_sizes(recording, reason):
    blocks = f"SELECT block FROM holds WHERE {ON_GPU} AND reason = '{reason}'"
    sql = f"SELECT size_bytes FROM blocks WHERE {ON_GPU} AND id IN ({blocks})"
    return {size for (size,) in query(recording, sql)}


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    path = tmp_path_factory.mktemp("training")
    made = SimpleNamespace(recording=path / "run.db", plan=path / "plan.db")
    made.stock = steps(run(*TRAIN, env=cudart_env()))
    made.recorded = steps(ebbtide("record", "-o", made.recording, "--", *TRAIN, env=cudart_env()))
    made.planned = document(
        "plan", made.recording, "--budget", "86%", *NO_REBUILDS, "-o", made.plan
    )
    return made


@pytest.mark.oldest
def test_every_method_of_torchs_allocator_is_forwarded():
    script = "from ebbtide_torch import versions; print(*versions.allocator_methods())"
    methods = set(run(sys.executable, "-c", script).stdout.split())
    headers = ("cuda_forwarding_allocator.h", "cuda_allocator_versions.h")
    text = "".join((ROOT / "src" / "python" / "ebbtide_torch" / h).read_text() for h in headers)
    forwarded = re.findall(r"(?:native->|EBB_FORWARD_ANY_FORM\(\w+, )(\w+)", text)
    of_others = {"Execute", "reportMemoryUsage", "reportOutOfMemory", "memoryProfilingEnabled"}
    methods -= {"is_simple_data_ptr", *of_others}  # the first is right as it is inherited
    assert len(methods) > 30
    assert methods - set(forwarded) == set()


@pytest.mark.oldest
def test_recording_changes_no_statistic(training):
    assert training.recorded == training.stock
    info = document("info", training.recording)
    assert info["steps"] == STEPS
    assert info["allocations"] == training.stock[-1]["allocation.all.allocated"]
    assert info["peak_load_bytes"] == max(s["requested_bytes.all.peak"] for s in training.stock)
    assert info["peak_reserved_bytes"] == max(s["max_memory_reserved"] for s in training.stock)


def test_recording_has_operators_and_python_lines(training):
    ops = dict(
        query(training.recording, f"SELECT name, count(*) FROM ops WHERE {ON_GPU} GROUP BY 1")
    )
    assert ops["aten::addmm"] == ops["aten::tanh_backward"] == STEPS * LAYERS
    assert all(name.startswith("aten::") for name in ops) and "aten::linear" not in ops
    assert query(training.recording, "SELECT count(*) > 0, count(*) - count(op) FROM kernels") == [
        (1, 0)
    ]
    assert query(training.recording, "SELECT * FROM gaps") == []

    def site(text):
        lines = TRAIN[1].read_text().splitlines()
        (number,) = (n for n, line in enumerate(lines, 1) if text in line)
        return f"cuda_train.py:{number}"

    sites = query(
        training.recording,
        "SELECT DISTINCT text, size_bytes FROM blocks JOIN names USING (timeline) "
        f"WHERE {ON_GPU} AND names.id = site",
    )
    assert [text for text, size in sites if size == STASH_BYTES] == [site("save_for_backward")]
    assert (site("optimizer.step()"), MIB) in sites
    assert all(text.startswith("cuda_train.py:") for text, _ in sites)


def test_operators_on_the_gpu_are_not_the_hosts(training):
    names = {
        name for (name,) in query(training.recording, f"SELECT name FROM ops WHERE NOT {ON_GPU}")
    }
    assert {"aten::equal", "aten::randn"} <= names and "aten::tanh" not in names


def assert_statistics(ours, stock):
    """torch counts, as allocated, the end of a large segment that is too short to split off."""
    exact = [
        f"{kind}.{pool}.{figure}"
        for kind in ("requested_bytes", "allocation", "active")
        for pool in ("all", "small_pool", "large_pool")
        for figure in ("current", "peak", "allocated", "freed")
    ]
    for one, other in zip(ours, stock, strict=True):
        assert one["intact"] == LAYERS
        assert {key: one[key] for key in exact} == {key: other[key] for key in exact}
        for key, figure in (("memory_allocated", "current"), ("max_memory_allocated", "peak")):
            least = other[f"requested_bytes.all.{figure}"]
            most = least + 511 * other[f"allocation.all.{figure}"]
            assert least <= one[key] <= min(most, other[key]) and one[key] % 512 == 0


@pytest.mark.parametrize("options", [(), ("--validate",)], ids=["plain", "validating"])
@pytest.mark.oldest
def test_training_runs_on_plan(training, options):
    swapped = swapped_sizes(training.recording, training.planned)
    assert STASH_BYTES in swapped and 32 * MIB not in swapped  # the latter is cuBLAS's workspace
    Path("plan.db").write_bytes(training.plan.read_bytes())
    ours = steps(run_plan("plan.db", TRAIN, *options, seed=2 + len(options)))
    assert_statistics(ours, training.stock)
    result = summary()
    assert (result["steps_on_plan"], result["off_plan_because"]) == (STEPS - 1, None)
    assert result["moved_bytes"] >= (STEPS - 1) * sum(swapped)
    reserved = max(step["max_memory_reserved"] for step in ours)
    assert reserved == result["peak_bytes"] == training.planned["footprint_bytes"]
    assert reserved < training.stock[-1]["max_memory_allocated"]


def test_paged_training_copies_ahead(training):
    budget = training.planned["footprint_bytes"] * 4 // 5  # with more, only workspaces leave
    options = ("--budget", budget, "--planning", "off", "--summary", "summary.json")
    env = cudart_env() | {"EBBTIDE_COPY_AHEAD": "1"}
    assert_statistics(steps(ebbtide("run", *options, "--", *TRAIN, env=env)), training.stock)
    assert summary()["paged_ahead_bytes"] > summary()["paged_bytes"] / 2
    assert summary()["peak_bytes"] <= budget


def test_with_no_marks_autograds_thread_is_a_part_of_the_step():
    ebbtide("record", "-o", "run.db", "--", *TRAIN, "unmarked", env=cudart_env())
    options = ("--budget", "86%", "--time-limit", "1s", *NO_REBUILDS)
    planned = document("plan", "run.db", *options, "-o", "plan.db")
    assert planned["swaps"] and planned["threads"] == 1 and not planned["parts"]
    assert [step["intact"] for step in steps(run_plan("plan.db", [*TRAIN, "unmarked"]))] == [
        LAYERS
    ] * STEPS
    assert summary()["steps_on_plan"] == STEPS - 2


@pytest.fixture
def hooked_python(tmp_path):
    """A Python with this one's packages, and the .pth file that `make hook` writes."""
    venv.create(tmp_path / "env", symlinks=True)
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    paths = f"{BUILD / 'lib' / 'ebbtide' / 'python'}\n{sysconfig.get_path('purelib')}\n"
    (site / "ebbtide.pth").write_text(paths + (ROOT / "packaging" / "ebbtide.pth").read_text())
    return tmp_path / "env" / "bin" / "python"


def test_the_variable_alone_and_a_caught_error(training, hooked_python):
    env = {**cudart_env(), "EBBTIDE_PLAN": str(training.plan)}
    done = run(hooked_python, TRAIN[1], "disturbed", env=env)
    ours = steps(done)
    assert_statistics(ours, training.stock)
    assert "Tried to allocate 1024.00 GiB. ebbtide's limit on GPU 0 is" in ours[3]["refused"]
    assert [step["num_ooms"] for step in ours] == [0] * 3 + [1] * 5
    assert "warning" not in done.stderr and " 0 B swapped" not in done.stderr
    assert any(f"{on} steps on plan, {STEPS - on} off" in done.stderr for on in (6, 7))


def test_python_is_started_again_as_it_was(hooked_python):
    script = (
        "import os, sys; loaded = 'libebbtide' in open('/proc/self/maps').read()\n"
        "print(loaded, os.environ['LD_PRELOAD'], sys.flags.optimize, sys.argv, input())"
    )
    for env, start in (({}, "False "), ({"EBBTIDE_BUDGET": "1GiB"}, f"True {LIBRARY}:")):
        env = {**env, "LD_PRELOAD": "libm.so.6"}
        done = run(hooked_python, "-O", "-c", script, "a b", env=env, input="text\n")
        assert done.stdout == f"{start}libm.so.6 1 ['-c', 'a b'] text\n"


def test_a_script_that_has_begun_is_not_started_again(hooked_python):
    script = (
        "import os, site; print('begun', flush=True); os.environ['EBBTIDE_BUDGET'] = '1GiB'\n"
        "site.addsitedir(site.getsitepackages()[0]); print(os.environ.get('LD_PRELOAD'))"
    )
    assert (
        run(hooked_python, "-c", script, env={"LD_PRELOAD": "libm.so.6"}).stdout
        == "begun\nlibm.so.6\n"
    )


@pytest.mark.oldest
def test_the_allocators_other_duties():
    env = cudart_env(devices=2)
    stock = json.loads(run(*FEATURES, env=env).stdout)
    recorded = json.loads(ebbtide("record", "-o", "run.db", "--", *FEATURES, env=env).stdout)
    ours = json.loads(ebbtide("run", "--budget", "128MiB", "--", *FEATURES, env=env).stdout)
    assert recorded == stock

    # Neither the graph's private pool nor the user's is recorded.
    sizes = [size for (size,) in query("run.db", f"SELECT size_bytes FROM blocks WHERE {ON_GPU}")]
    assert [sizes.count(size) for size in (3 * MIB, 5000, 7000, 9000)] == [1, 1, 1, 0]
    assert held_sizes("run.db", "exported") == {100, 11000}  # the latter goes to another GPU

    assert ours.pop("sharing").startswith(
        "RuntimeError: ebbtide: this CUDA tensor cannot be shared"
    )
    assert (
        ours["out_of_memory"]
        .pop("message")
        .startswith(
            "OutOfMemoryError: CUDA out of memory. Tried to allocate 1024.00 GiB. "
            "ebbtide's limit on GPU 0 is 128.00 MiB"
        )
    )
    assert stock.pop("cudnn_benchmark") == {"workspace": 256, "ooms": 0}
    assert ours.pop("cudnn_benchmark") == {"workspace": 1, "ooms": 0}
    del stock["sharing"], stock["out_of_memory"]["message"]
    assert ours == stock
    assert not ours["initialised_by_import"] and ours["empty_cache"]["released"] == 40 * MIB
    assert ours["record_stream"] == [True] * 6 and ours["graph"]["replayed"] == [True] * 3
    assert ours["pool"] == [5000, 12000, [True, True]] and ours["checkpoint"][:2] == [True, True]
    assert ours["profiler"] == [4096] and ours["fork"] == [3, True]
    assert ours["memory_fraction"] == [None, "OutOfMemoryError", None, None]
    assert ours["second_device"] == [True, 11264]


def test_only_what_aten_operators_alone_use_is_swapped():
    recorded = ebbtide("record", "-o", "run.db", "--", *KINDS, env=cudart_env())
    names = (
        "plain custom custom_of_aten behind_a_mode behind_a_subclass collective lent_to_a_stream"
    )
    assert recorded.stdout == f"{names}\n" * 5
    size = {name: (8 + 2 * n) * MIB for n, name in enumerate(names.split())}

    def held(reason):
        return {name for name in size if size[name] in held_sizes("run.db", reason)}

    names = {name for (name,) in query("run.db", f"SELECT name FROM ops WHERE {ON_GPU}")}
    assert not any(name == "aten::neg" or name.startswith("kinds::") for name in names)
    assert held("scanned") == {"custom", "behind_a_mode", "behind_a_subclass"}
    assert (held("exported"), held("streams")) == ({"collective"}, {"lent_to_a_stream"})
    plan = document("plan", "run.db", "--max-slowdown", "100%", *NO_REBUILDS, "-o", "plan.db")
    swapped = set(swapped_sizes("run.db", plan))
    assert {name for name in size if size[name] in swapped} == {"plain", "custom_of_aten"}
    assert run_plan("plan.db", KINDS, "--validate").stdout == recorded.stdout
    assert summary()["steps_on_plan"] == 4

    # In each step, the only op that names the parts of the sparse tensor is its own.
    uses = query(
        "run.db",
        "SELECT size_bytes, count(*) FROM events JOIN blocks USING (timeline) "
        f"WHERE {ON_GPU} AND kind IN (2, 3) AND blocks.id = subject AND size_bytes IN (444, 888) "
        "AND time_ns > (SELECT min(begin_ns) FROM ops WHERE name = 'aten::mm') GROUP BY 1",
    )
    assert uses == [(444, 5), (888, 5)]


@pytest.fixture(scope="module")
def compiler_env(tmp_path_factory):
    cache = str(tmp_path_factory.mktemp("inductor"))
    return {"TORCHINDUCTOR_CACHE_DIR": cache, "TORCHINDUCTOR_COMPILE_THREADS": "1"}


@pytest.mark.parametrize("mode", ["default", pytest.param("reduce-overhead", marks=thorough)])
def test_torch_compile(mode, compiler_env, monkeypatch):
    for name, value in compiler_env.items():
        monkeypatch.setenv(name, value)
    recorded = ebbtide("record", "-o", "run.db", "--", *COMPILED, mode, env=cudart_env())
    assert query("run.db", "SELECT * FROM gaps") == []
    names = {name for (name,) in query("run.db", f"SELECT name FROM ops WHERE {ON_GPU}")}
    if mode == "default":
        assert any(name.startswith("triton_") for name in names) and "aten::mm" in names
        assert all(size < MIB for size in held_sizes("run.db", "scanned"))
        options = ("--max-slowdown", "100%")
    else:
        assert MIB in held_sizes("run.db", "graph")
        options = ()
    plan = document("plan", "run.db", *options, *NO_REBUILDS, "-o", "plan.db")
    assert (8 * MIB in swapped_sizes("run.db", plan)) == (mode == "default")
    assert not plan["swaps_scanned"]
    assert run_plan("plan.db", [*COMPILED, mode]).stdout == recorded.stdout
    assert summary()["steps_on_plan"] == (5 if mode == "default" else 4)
    assert summary()["moved_bytes"] >= 2 * sum(swapped_sizes("run.db", plan))


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("PYTORCH_NO_CUDA_MEMORY_CACHING", "1", "PYTORCH_NO_CUDA_MEMORY_CACHING hides"),
        ("PYTORCH_CUDA_ALLOC_CONF", "backend:cudaMallocAsync", "its allocator is cudaMallocAsync"),
    ],
)
def test_another_allocator_stops_only_a_program_that_uses_cuda(name, value, cause):
    script = "import torch; print(torch.ones(2).sum().item(), flush=True); torch.cuda.init()"
    env = {**cudart_env(), name: value}
    done = ebbtide("record", "--", sys.executable, "-c", script, env=env, status=125)
    assert done.stdout == "2.0\n" and cause in done.stderr
