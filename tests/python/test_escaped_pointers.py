"""Tensors that kernels reach in ways that no operator names, under torch on the doubles. The
kernels move real bytes."""

import sys

import pytest

from support import BUILD, NO_REBUILDS, ROOT, document, ebbtide, query, require_cuda, summary
from support.cudart import cudart_env

require_cuda()

MIB, STEPS = 1 << 20, 5
SCRIPT = ROOT / "tests" / "scripts" / "cuda_escapes.py"
EXTENSION = BUILD / "tests" / "programs" / "cuda" / "extension.so"
ON_GPU = "timeline = (SELECT timeline FROM gpus)"
UNREAD = {"none", "compared", "stale_slot"}


def command(kernel, routes):
    return ["--", sys.executable, SCRIPT, EXTENSION, kernel, *routes]


def smallest_plan(kernel, routes):
    """Returns the routes whose tensors it swaps."""
    ebbtide("record", "-o", "run.db", *command(kernel, routes), env=cudart_env())
    assert query("run.db", "SELECT * FROM gaps") == []
    limits = ("--max-slowdown", "100000%", "--time-limit", "1s")
    plan = document("plan", "run.db", *limits, *NO_REBUILDS, "-o", "plan.db")
    sizes = dict(query("run.db", f"SELECT id, size_bytes FROM blocks WHERE {ON_GPU}"))
    swapped = {sizes[int(swap["block"].split("#")[0])] for swap in plan["swaps"]}
    return {route for n, route in enumerate(routes) if (8 + 2 * n) * MIB in swapped}


def assert_right(kernel, routes, options=("--plan", "plan.db"), **settings):
    words = ("run", *options, "--summary", "summary.json", "--force", *command(kernel, routes))
    done = ebbtide(*words, env=cudart_env(**settings))
    assert done.stdout.splitlines() == [" ".join(r for r in routes if r not in UNREAD)] * STEPS
    return summary()


@pytest.mark.oldest
def test_a_foreign_kernel_finds_every_escaped_tensor():
    routes = "data_ptr view storage interface to_dlpack dlpack operator upload pinned argument none"
    routes = routes.split()
    swapped = smallest_plan("foreign", routes)
    assert "none" in swapped and "argument" not in swapped
    result = assert_right("foreign", routes, ("--plan", "plan.db", "--validate"))
    assert result["steps_on_plan"] == STEPS - 1 and result["moved_bytes"] > 0


@pytest.mark.parametrize(
    "route",
    [
        "operator_with_table",
        "cached_table",
        "pitched_upload",
        "hook",
        "hook_hidden",
        "struct",
        "graph",
    ],
)
def test_the_only_such_kernel_of_a_step(route):
    routes = [route, "none", "none"]  # swapping one would save no more than the spare room takes
    assert "none" in smallest_plan("foreign", routes)
    assert assert_right("foreign", routes)["steps_on_plan"] == STEPS - 1


def test_a_stale_slot_is_no_use():
    routes, kernel = ["stale_slot", "none"], "_ZN2at6native25multi_tensor_apply_kernelI"
    assert smallest_plan(kernel, routes) == set(routes)
    result = assert_right(kernel, routes)
    assert (result["steps_on_plan"], result["stale_hits"]) == (STEPS - 1, STEPS)


def test_an_operator_names_a_quantizers_scales():
    routes = ["quantizer", "none"]
    assert "none" in smallest_plan("unused", routes)
    kernels = query("run.db", "SELECT name FROM kernels WHERE name LIKE '%compare_scalar%'")
    assert assert_right(kernels[0][0], routes)["steps_on_plan"] == STEPS - 1


def test_an_escape_that_the_plan_did_not_foresee_costs_only_that_block():
    routes = ["data_ptr!", "none"]
    assert "data_ptr!" in smallest_plan("foreign", routes)
    assert assert_right("foreign", routes)["steps_on_plan"] == STEPS - 1


def test_inductors_kernels_are_not_foreign():
    routes = ["argument", "compared", "none"]
    assert smallest_plan("triton_poi_fused_add_0", routes) >= {"compared", "none"}
    assert query("run.db", "SELECT * FROM holds WHERE reason IN ('scanned', 'escaped')") == []
    result = assert_right("triton_poi_fused_add_0", routes, ("--plan", "plan.db", "--validate"))
    assert result["steps_on_plan"] == STEPS - 1


def test_a_source_that_the_host_cannot_read_is_not_searched():
    script = f"""if True:
        import ctypes, torch
        out = torch.zeros(64, dtype=torch.uint8, device="cuda")
        words = map(ctypes.c_uint64, (out.data_ptr(), out.nbytes))
        print(ctypes.CDLL("{EXTENSION}").copy_from_host_handle(*words), set(out.tolist()))"""
    done = ebbtide("record", "--", sys.executable, "-c", script, env=cudart_env())
    assert done.stdout == "0 {7}\n"


@pytest.mark.parametrize("tier", [0, 1], ids=["mapped", "pinned"])
def test_a_bare_budget(tier):
    routes = ["argument_then_table", "hook_hidden", "data_ptr", "none"]
    options = ("--budget", "124MiB", "--planning", "wait", *NO_REBUILDS)
    assert assert_right("foreign", routes, options, no_host_handles=tier)["peak_bytes"] <= 124 * MIB
