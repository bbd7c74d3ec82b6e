"""Plans and surprises for the cases of programs/edge_cases/rebuilds.c."""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from support import EBBTIDE, document, ebbtide
from support.conformance import Planned, baseline, environment, program
from support.edge_cases import BLOCK, EDGE_CASES, ENV

BUDGET = 1800 * 1024
STEPS, CHECKED_STEP, LATER_STEP = 8, 1, 4
REBUILDING = ("--swap", "none", "--recompute", "search")

USED = "the program used a block that the plan had dropped"
WROTE = "the program wrote to a block that a rebuild needed"
NO_RECIPE = "an op that the plan replays had no recipe, or its inputs had changed"
IN_USE = "a block that the plan drops was in use by other code"
BUSY = "a block's memory was still in use by unfinished GPU work"

COPIES = ("copy", "directed copy", "2D copy")
DIRECT = (
    *("op", "nested op", "undeclared", "hook", "thread", "other stream", "read then written"),
    *("library call", "kernel", *COPIES, "collective", "pinned table", "peer kernel", "peer copy"),
)
EXPOSING = (
    *("scanned", "kept", "kept, other stream", "texture", "tensor map"),
    *("shown to a peer", "named for a peer", "lent to a peer", "kept for a peer"),
)
ESCAPING = ("escaped", "escaped, other stream", "table", "escaped to a peer", "early graph")
SETTLING = {
    "after a step": "a step's ops did not match the plan",
    "new graph": "a CUDA graph was being captured",
    "kept in a capture": "a CUDA graph was being captured",
    "new function": "a launch's arguments could not be read",
}


def plan(name, directory):
    recording, made = Path(directory, f"{name}.db"), Path(directory, f"{name}.plan")
    ebbtide("record", "-o", recording, "--", EDGE_CASES, name, env=ENV)
    planned = document("plan", recording, "--budget", BUDGET, *REBUILDING, "-o", made)
    assert planned["footprint_bytes"] < 2 * BLOCK
    return made


def make_plan(words, swaps, directory):
    """With swaps, it is smaller than recomputation alone can be, over a link that is slow."""
    recording, plan = directory / "run.db", directory / "plan.db"
    recorded = ebbtide("record", "-o", recording, "--", *program(words, 8), env=environment(words))
    assert recorded.stdout == baseline(words, 8)
    smallest = ("--max-slowdown", "1000%", *REBUILDING)
    if swaps:
        alone = document("plan", recording, *smallest)["footprint_bytes"]
        smallest = ("--budget", alone * 9 // 10, "--link", "200KB/s")
    made = document("plan", recording, *smallest, "-o", plan)
    assert bool(made["swaps"]) == swaps
    load = document("info", recording)["peak_load_bytes"]
    return Planned(words, recording, plan, made["footprint_bytes"], load, 0)


@dataclass(frozen=True)
class Surprise:
    env: dict = field(default_factory=dict)
    reason: str | None = None  # for which its step leaves the plan
    bans: int = 0
    case: str = "one-rebuild"

    def run(self, plans, command=EBBTIDE, options=(), **env):
        """Returns the finished process and its summary."""
        settings = {"EBBTIDE_PLANNING": "off", "CUDA_DOUBLE_LATE_DOWNLOADS": "1"}
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "summary.json")
            words = [command, "run", "--plan", plans[self.case], "--summary", path, *options]
            done = subprocess.run(
                map(str, [*words, "--", EDGE_CASES, self.case]),
                env={**os.environ, **ENV, **settings, **self.env, **env},
                capture_output=True,
                text=True,
                timeout=60,
            )
            return done, json.loads(path.read_text()) if path.exists() else {}

    def fault(self, plans, command=EBBTIDE, options=(), **env):
        done, summary = self.run(plans, command, options, **env)
        if done.returncode:
            return f"status {done.returncode}\n{done.stderr}"
        reasons = [reason for reason in summary["off_plan_reasons"] if reason]
        found = (reasons[0] if reasons else None, summary["banned_ops"])
        if found != (self.reason, self.bans) or not summary["recomputed_bytes"]:
            return f"the plan was left for {reasons}\n{done.stderr}"
        return None


def plans(directory):
    return {name: plan(name, directory) for name in ("one-rebuild", "two-rebuilds")}


def reach(route, target, when, reason, writes=False, held=False):
    env = {"ROUTE": route, "TARGET": target, "WHEN": when}
    env |= {name: "1" for name, on in (("WRITES", writes), ("HELD", held)) if on}
    action = "writes" if writes else "reads"
    return f"{route} {action} the {target}, {when}" + ", held" * held, Surprise(env, reason)


def routes():
    for route in (*DIRECT, *EXPOSING, *ESCAPING, *SETTLING):
        yield reach(route, "result", "dropped", SETTLING.get(route, USED))
    for route in (*DIRECT, *EXPOSING, *ESCAPING, *SETTLING, "set"):
        yield reach(route, "source", "dropped", SETTLING.get(route, WROTE), writes=True)
    for route in ("op", "nested op", "other stream", *COPIES):
        yield reach(route, "source", "dropped", None)
    for route in EXPOSING:
        yield reach(route, "result", "early", NO_RECIPE)
        for when in ("first", "early"):
            yield reach(route, "source", when, NO_RECIPE, writes=True)
    for route in ("other stream", "read then written", "escaped, other stream", "peer kernel"):
        for held in (False, True):
            yield reach(route, "result", "rebuilt", None, held=held)
            yield reach(route, "source", "rebuilt", None, writes=True, held=held)
    yield reach("lent to a peer", "source", "rebuilt", None, writes=True, held=True)
    yield reach("kept, other stream", "source", "rebuilt", None, writes=True, held=True)


def surprise(name, reason=None, bans=0, step=LATER_STEP, case="one-rebuild"):
    title = name + " while checking" * (step == CHECKED_STEP)
    return title, Surprise({"SURPRISE": name, "STEP": str(step)}, reason, bans, case)


def others():
    yield "none", Surprise({"STEADY": "1"})
    yield "none on two streams", Surprise(case="two-rebuilds")
    yield surprise("differs", "a rebuilt block differed from its original", 1, CHECKED_STEP)
    yield surprise("fails", "a replay failed", 1, CHECKED_STEP)
    for name in ("differs while held", "held before the drop"):
        yield surprise(name, step=CHECKED_STEP)
    for name in ("unnamed input", "other memory", "two streams", "calls a hook"):
        yield surprise(name, NO_RECIPE)
    yield surprise("destroyed stream", "a stream that a replay needed was destroyed")
    yield surprise("value wait", "a stream waited for a value in memory", 1)
    yield surprise("unused", "a step's ops did not match the plan")
    yield surprise("busy pages", BUSY)
    yield surprise("held reader", IN_USE)
    yield surprise("held", BUSY, case="two-rebuilds")
    yield surprise("read elsewhere", case="two-rebuilds")
    yield surprise("read while held", USED)
    yield surprise("fork")
    yield surprise("reset")


ROUTES = dict(routes())
SURPRISES = dict(others()) | ROUTES
NEEDING_WAITS = [
    SURPRISES[title]
    for title in (
        "none",
        "held",
        "held before the drop while checking",
        "other stream writes the source, rebuilt, held",
        "kept, other stream writes the source, rebuilt, held",
        "kept for a peer reads the result, dropped",
    )
]
