"""Lists the cases of programs/edge_cases, and runs each with its budget or plan."""

import os
import subprocess
from dataclasses import dataclass, field

from support import BUILD, EBBTIDE, document, ebbtide
from support.doubles import driver_env

EDGE_CASES = BUILD / "tests" / "programs" / "edge_cases" / "edge_cases"
BLOCK = 1 << 20
PINNED = {"EBBTIDE_HOST_TIER": "pinned"}
ENV = driver_env(granularity=65536, devices=2, kernel_ns=20_000_000, ready_percent=0)

PAGED = (
    *("peer", "destroyed-context", "beside-a-capture", "new-function-writes", "free-waits"),
    *(
        "reset",
        "pointer-queries",
        "pitched",
        "destroyed-stream",
        "new-function-reads",
        "trim",
        "forked",
    ),
    *("early-peer", "evicted-by-a-thread", "kept", "freed-in-flight", "registered"),
    *("own-budgets", "copies-between", "foreign-stream", "pool-access", "reset-of-one"),
    *("waits-for-one", "peer-goes-on", "named-by-a-peer", "lent-to-a-peer"),
    *("usage-of-each", "forks-meanwhile", "peers-overtake"),
)
PLANNED = {"rotation": 1.5, "aliases": 1.5, "workspace": 2.5}  # budgets, in blocks
NAMES = (
    *PLANNED,
    *PAGED,
    "two-captures",
    "graph-of-a-peer",
    "beside-a-capture, sets",
    "new-function-writes, sets",
    *(f"{name}, pinned" for name in (*PAGED, "stalled-launch")),
)


@dataclass(frozen=True)
class Case:
    name: str
    options: tuple
    env: dict = field(default_factory=dict)

    def fault(self, command=EBBTIDE):
        words = [command, "run", *self.options, "--", EDGE_CASES, self.name]
        env = {**os.environ, **ENV, **self.env}
        done = subprocess.run(map(str, words), env=env, capture_output=True, text=True, timeout=60)
        return f"status {done.returncode}\n{done.stderr}" if done.returncode else None


def planned(name, directory):
    recording, plan = directory / f"{name}.db", directory / f"{name}.plan"
    ebbtide("record", "-o", recording, "--", EDGE_CASES, name, env=ENV)
    assert document("plan", recording, "--budget", int(PLANNED[name] * BLOCK), "-o", plan)["swaps"]
    return plan


def case(title, directory):
    name, _, variant = title.partition(", ")
    options = ("--plan", planned(name, directory)) if name in PLANNED else ("--budget", BLOCK)
    return Case(name, options, {"": {}, "pinned": PINNED, "sets": {"SETS": "1"}}[variant])


def cases(directory):
    return {title: case(title, directory) for title in NAMES}
