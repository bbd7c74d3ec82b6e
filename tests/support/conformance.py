"""Runs the conformance program on the driver double, with and without ebbtide.

planned = prepare(JOBS["three streams"], directory)
for scenario in scenarios(planned, "on plan", range(25)):
    assert run_scenario(scenario).fault is None
"""

import json
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from support import BUILD, EBBTIDE, document, ebbtide, run
from support.doubles import VIOLATION, driver_env

CONFORMANCE = BUILD / "tests" / "programs" / "conformance" / "conformance"
PAGE = 16384
PINNED = {"EBBTIDE_HOST_TIER": "pinned"}
DEVIATIONS = ("extra", "sizes", "early", "late", "skip", "evaluation", "streams", "graph")

# A block is swapped from four pages up. The simulated GPU is slow, so that it is always behind the
# host and a recording does not depend on the machine's load. A copy lasts about a kernel.
_UNIT = 4 * PAGE
_DEVICE = {"granularity": PAGE, "kernel_ns": 20_000_000, "link_bytes_per_s": 8_000_000}

JOBS = {
    "two streams": "framework --streams 2 --seed 1",
    "three streams": "framework --streams 3 --seed 2 --backward-thread",
    "blocking stream": "framework --streams 3 --seed 3 --structs --library",
    "dependent": "framework --streams 2 --seed 4 --own-stream --dependent",
    "per thread": "framework --streams 3 --seed 5 --per-thread --dlsym",
    "plain": "plain --streams 2 --seed 6 --extra",
    "plain async": "plain --async --streams 3 --seed 7 --structs --library",
    "plain dependent": "plain --async --streams 2 --seed 8 --per-thread --dependent --extra",
}


def program(words, steps):
    return (CONFORMANCE, "--unit", _UNIT, "--steps", steps, *words.split())


def environment(words, **settings):
    """Only a program that counts on cuMemFree's wait gets it, since it would hide ebbtide's own."""
    free_waits = words.startswith("plain") and "--async" not in words
    return driver_env(**{**_DEVICE, "free_waits": free_waits, **settings})


@cache
def baseline(words, steps):
    """What the program prints without ebbtide."""
    printed = run(*program(words, steps), env=environment(words), timeout=300).stdout
    assert len(printed.splitlines()) == steps
    return printed


@dataclass(frozen=True)
class Planned:
    words: str
    recording: Path
    plan: Path
    footprint_bytes: int
    peak_load_bytes: int
    stitched_unswapped: int


def prepare(words, directory, budget="75%", validate=True, **settings):
    """Records a job and plans it with swaps, as small as can be if the budget is None. A plain
    program's plan is then validated."""
    recording, plan = Path(directory, "run.db"), Path(directory, "plan.db")
    env, plain = environment(words, **settings), words.startswith("plain")
    recorded = ebbtide("record", "-o", recording, "--", *program(words, 8), env=env, timeout=60)
    assert recorded.stdout == baseline(words, 8)
    goal = ("--budget", budget) if budget else ("--max-slowdown", "1000%")
    made = document("plan", recording, *goal, "-o", plan, *["--swap-scanned"] * plain)
    assert made["swaps"]
    load = document("info", recording)["peak_load_bytes"]
    stitched = {b["id"].split("#")[0] for b in made["blocks"] if len(b["extents"]) > 1}
    stitched -= {swap["block"] for swap in made["swaps"]}
    planned = Planned(words, recording, plan, made["footprint_bytes"], load, len(stitched))
    if plain and validate:
        outcome = run_scenario(Scenario(words, 6, ("--validate", "--plan", plan), settings))
        assert outcome.fault is None, outcome.fault
    return planned


@dataclass(frozen=True)
class Scenario:
    words: str
    steps: int
    options: tuple  # of `ebbtide run`
    settings: dict = field(default_factory=dict)  # of the double
    env: dict = field(default_factory=dict)
    verb: str = "run"

    def where(self, **settings):
        return replace(self, settings={**self.settings, **settings})


def scenarios(planned, kind, seeds, env=None):
    """One for each seed, which chooses the schedule, the budget off plan and the deviations."""
    given = env or {}
    for seed in seeds:
        words, steps, options = planned.words, 6, ("--plan", planned.plan)
        if kind == "off plan":
            share = 0.5 + 0.1 * (seed % 7)
            steps, options = 3, ("--budget", int(planned.peak_load_bytes * share))
            env = {"EBBTIDE_COPY_AHEAD": str(1 - seed % 2)} | given | {"EBBTIDE_PLANNING": "off"}
        elif kind == "changing":
            # A graph's blocks stay resident, which can block the plan, so most seeds have none.
            kinds = ",".join(DEVIATIONS if seed % 4 == 0 else DEVIATIONS[:-1])
            words, steps = f"{words} --deviate {kinds} --deviation-seed {seed}", 14
        else:
            assert kind == "on plan"
        settings = {"seed": seed, "ready_percent": (0, 25, 100)[seed % 3]}
        yield Scenario(words, steps, options, settings, env or {})


@dataclass(frozen=True)
class Outcome:
    scenario: Scenario
    command: str  # for a shell, to see it again
    status: int | None  # None if it hung
    stdout: str
    stderr: str
    summary: dict  # ebbtide's
    driver: dict  # the double's counters and calls, unless the process was cut short

    @property
    def corruption(self):
        """What must not happen even when the driver fails, or None."""
        expected = baseline(self.scenario.words, self.scenario.steps)
        if self.status is None:
            what = "a hang"
        elif self.status == VIOLATION:
            what = "misuse of the driver"
        elif self.status < 0 or self.status > 128:
            what = "a crash"
        elif self.stdout != (expected[: len(self.stdout)] if self.status else expected):
            what = "wrong checksums"
        else:
            return None
        return self.described(what)

    @property
    def fault(self):
        """Why the run was not as good as one without ebbtide, or None."""
        return self.corruption or (self.described(f"status {self.status}") if self.status else None)

    def described(self, what):
        return f"{what} from\n{self.command}\n{self.stderr}"


def run_scenario(scenario, command=EBBTIDE, timeout=60):
    """`command` may be the ebbtide of another build, which then preloads that build's library."""
    env = {**environment(scenario.words, **scenario.settings), **scenario.env}
    head = [str(word) for word in (command, scenario.verb, *scenario.options)]
    tail = [str(word) for word in ("--", *program(scenario.words, scenario.steps))]
    shown = " ".join([f"{name}={value}" for name, value in env.items()] + head + tail)
    with tempfile.TemporaryDirectory() as directory:
        summary, report = Path(directory, "summary.json"), Path(directory, "driver.json")
        output = ["--summary", summary] if scenario.verb == "run" else ["-o", "run.db"]
        with subprocess.Popen(
            head + output + tail,
            cwd=directory,
            env={**os.environ, **env, "CUDA_DOUBLE_REPORT": str(report)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                printed, status = process.communicate(timeout=timeout), process.returncode
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, 9)
                printed, status = process.communicate(), None
        documents = [json.loads(p.read_text()) if p.exists() else {} for p in (summary, report)]
    return Outcome(scenario, shown, status, *printed, *documents)


def run_scenarios(many, command=EBBTIDE):
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(lambda scenario: run_scenario(scenario, command), many))


def assert_no_faults(many):
    outcomes = run_scenarios(many)
    for outcome in outcomes:
        assert outcome.fault is None, outcome.fault
        if outcome.scenario.verb == "run":
            assert outcome.summary["banned_because"] != "a rebuilt block differed from its original"
    return outcomes
