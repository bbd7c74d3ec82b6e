"""Budgets and surprises for the cases of programs/edge_cases/overlapped_moves.c."""

from support.edge_cases import BLOCK, Case

SURPRISES = (
    *("foreign", "escaped", "kept", "memset", "unknown"),
    *("stream", "graph", "large", "peer", "blocked"),
)
SMALL = (
    *("unnamed", "named-workspace", "freed-workspace", "freed-after-an-escape"),
    *("evicted-from-an-open-op", "unseen-after-a-scan", "beside-a-long-kernel"),
)
OPS = 24
AT_ONCE = {"EBBTIDE_COPY_AHEAD": "1"}  # and not only once there is a plan

# After these ops, a block's copy out is in flight, and a block's copy in.
LEAVING, ARRIVING = 9, 18


def budget(blocks, planning):
    return ("--budget", blocks * BLOCK, "--planning", planning, "--summary", "summary.json", "-f")


def surprised(how=None, at=None, late=False, **env):
    """With `late` the steps are watched ones, whose evicted pages are left unmapped. Otherwise only
    a page in flight can go wrong."""
    env |= {"STEPS": "2" if late else "4"} | ({"SURPRISE": how} if how else {})
    env |= {} if at is None else {"AT": str(at)}
    return Case("overlap", budget(8, "wait" if late else "off"), AT_ONCE | env)


def small(name, **env):
    return Case(name, budget(3 if name == "beside-a-long-kernel" else 2, "wait"), AT_ONCE | env)


def needing_waits():
    failing = surprised(CUDA_DOUBLE_FAIL="cuEventSynchronize:1+")
    return [surprised(), surprised("foreign", LEAVING), surprised("kept", LEAVING), failing]
