"""The conformance program prints the same checksums however ebbtide runs it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from bench.common import BUILD, EBBTIDE, MIB, Command
from bench.gpu.job import SMALLEST, mib
from bench.gpu.part import Failed, Item, Part
from bench.gpu.recording import Recording

PROGRAM = BUILD / "tests" / "programs" / "conformance" / "conformance"
STEPS, LIMIT_S = 24, 40
SMALL_PAGE_BYTES = 64 << 10  # the double computes on the CPU
SAME = "the same checksums"
DEVIATIONS = "extra,sizes,early,late,skip,evaluation,streams"  # a graph ends the plan for good

VARIANTS = {
    "framework": "framework",
    "streams": "framework --streams 3 --own-stream --backward-thread --structs --library",
    "dependent": "framework --dependent --per-thread --dlsym",
    "plain": "plain --extra",
    "async": "plain --async --streams 2 --library",
}
REBUILDING = "framework --recipes --streams 2 --own-stream --backward-thread --dependent"

PLANNING = {
    "placed": ("--swap", "none"),
    "swapped": SMALLEST,
    "rebuilt": ("--max-slowdown", "10000%", "--swap", "none", "--recompute", "search"),
    "mixed": ("--max-slowdown", "10000%", "--recompute", "search"),
}


@dataclass
class Variant:
    part: Part
    name: str
    options: str

    def checksums(self, how: str, launcher: Command, *more: str, **env: str) -> list[str]:
        ran = self.part.run(f"{self.name}-{how}", *self.command(launcher, *more, **env), LIMIT_S)
        if len(lines := ran.output.splitlines()) != STEPS:
            raise Failed(f"{ran.name} printed {len(lines)} checksums for {STEPS} steps")
        return lines

    def command(self, launcher: Command, *more: str, **env: str) -> tuple[Command, dict[str, str]]:
        unit_bytes = 8 * MIB
        if self.part.double:
            unit_bytes = 4 * SMALL_PAGE_BYTES
            env["CUDA_DOUBLE_GRANULARITY"] = str(SMALL_PAGE_BYTES)
        options = [*self.options.split(), "--steps", STEPS, "--unit", unit_bytes]
        return [*launcher, PROGRAM, *options, *more], env

    def recorded(self) -> list[str]:
        return self.checksums("recorded", [EBBTIDE, "record", "-o", f"{self.name}.db", "--"])

    def plan(self, kind: str) -> str:
        self.recorded()
        options = list(PLANNING[kind])
        options += ["--swap-scanned"] * (kind == "swapped" and self.options.startswith("plain"))
        file = f"{self.name}-{kind}-plan.db"
        self.part.ask(f"{self.name}-{kind}-plan", "plan", f"{self.name}.db", *options, "-o", file)
        return file

    def tight_budget(self) -> Command:
        self.recorded()
        info = self.part.ask(f"{self.name}-info", "info", f"{self.name}.db")
        return ["--budget", info["peak_load_bytes"] * 3 // 4]

    def under(self, how: str, options: Command, *more: str, **env: str) -> Any:
        """The summary of a run, which must have printed what the program prints alone."""
        summary = f"{self.name}-{how}-summary.json"
        launcher = [EBBTIDE, "run", *options, "--summary", summary, "--"]
        compare(
            self.checksums(how, launcher, *more, **env),
            self.alone(f"{how}-alone" if more else "alone", *more),
        )
        return self.part.read(summary)

    def alone(self, how: str = "alone", *more: str) -> list[str]:
        return self.checksums(how, [], *more)


def compare(ours: list[str], theirs: list[str]) -> None:
    for line, expected in zip(ours, theirs, strict=True):
        if line != expected:
            raise Failed(f"WRONG RESULT: {line}, where it should be {expected}")


def judge(item: Item, summary: Any, least_steps: int, moves: bool) -> None:
    """Equal checksums show nothing of a plan that was not followed."""
    on, off, moved_bytes = (summary[k] for k in ("steps_on_plan", "steps_off_plan", "moved_bytes"))
    figure = f"same; {on} steps on plan, {off} off, {mib(moved_bytes)} moved"
    met = on >= least_steps and (moved_bytes > 0 or not moves) and not summary["fault"]
    item.judge(met, figure, summary["fault"] or summary["off_plan_because"] or "too little ran")


def check_variant(v: Variant) -> None:
    part, most = v.part, STEPS * 2 // 3
    with part.item(f"{v.name}: recorded", f"{SAME}, no gap") as item:
        compare(v.recorded(), v.alone())
        trace = Recording(part.directory / f"{v.name}.db")
        trace.require_whole()
        item.add("pass", f"same; {trace.kernels} kernels")
    with part.item(f"{v.name}: placed", SAME) as item:
        judge(item, v.under("placed", ["--plan", v.plan("placed")]), most, moves=False)
    with part.item(f"{v.name}: validated", SAME) as item:
        judge(item, v.under("validated", ["--plan", v.plan("swapped"), "--validate"]), most, True)
    with part.item(f"{v.name}: swapped", SAME) as item:
        judge(item, v.under("swapped", ["--plan", v.plan("swapped")]), most, moves=True)
    with part.item(f"{v.name}: with the pinned tier", SAME) as item:
        summary = v.under("pinned", ["--plan", v.plan("swapped")], EBBTIDE_HOST_TIER="pinned")
        judge(item, summary, most, moves=True)
    with part.item(f"{v.name}: on and off plan", SAME) as item:
        summary = v.under("deviating", ["--plan", v.plan("swapped")], "--deviate", DEVIATIONS)
        judge(item, summary, 1, moves=True)
    with part.item(f"{v.name}: with a graph", SAME) as item:
        summary = v.under("graph", ["--plan", v.plan("swapped")], "--deviate", "graph")
        judge(item, summary, 0, moves=True)
    with part.item(f"{v.name}: paged, with no plan", SAME) as item:
        judge(item, v.under("paged", v.tight_budget()), 0, moves=True)
    if v.options.startswith("framework"):
        check_copies_ahead(v)


def check_copies_ahead(v: Variant) -> None:
    with v.part.item(f"{v.name}: paged beside its kernels", f"{SAME}, with copies ahead") as item:
        options = [*v.tight_budget(), "--planning", "off"]
        summary = v.under(
            "ahead", options, "--table-writes", "--deviate", DEVIATIONS, EBBTIDE_COPY_AHEAD="1"
        )
        if not summary["paged_ahead_bytes"]:
            raise Failed("no copy was started ahead")
        judge(item, summary, 0, moves=True)


def judge_rebuilds(item: Item, summary: Any, least_steps: int) -> None:
    if summary["banned_ops"] or not summary["recomputed_bytes"]:
        raise Failed(summary["banned_because"] or "nothing was rebuilt")
    judge(item, summary, least_steps, moves=False)


def check_rebuilds(v: Variant) -> None:
    """A program that keeps straying gets ops banned, so only its checksums are judged."""
    part, most = v.part, STEPS * 2 // 3
    with part.item("rebuilds: alone", SAME) as item:
        judge_rebuilds(item, v.under("alone-rebuilt", ["--plan", v.plan("rebuilt")]), most)
    with part.item("rebuilds: validated", SAME) as item:
        options: Command = ["--plan", v.plan("rebuilt"), "--validate"]
        judge_rebuilds(item, v.under("validated", options), most)
    with part.item("rebuilds: with swaps, on and off plan", SAME) as item:
        summary = v.under("deviating", ["--plan", v.plan("mixed")], "--deviate", "all")
        judge(item, summary, 1, moves=True)
    with part.item("rebuilds: alone, on and off plan", SAME) as item:
        summary = v.under("straying", ["--plan", v.plan("rebuilt")], "--deviate", DEVIATIONS)
        judge(item, summary, 1, moves=False)


def check_hidden_access(part: Part) -> None:
    with part.item("a read through a pointer table", "--validate refuses the plan") as item:
        v = Variant(part, "table", "plain --table")
        options = ["--plan", v.plan("swapped"), "--validate", "--summary", "table-summary.json"]
        ran = part.attempt("table-validated", *v.command([EBBTIDE, "run", *options, "--"]), LIMIT_S)
        if ran.status is None:
            raise Failed(ran.trouble())
        fault = part.read("table-summary.json")["fault"]
        why_not = ran.trouble() if ran.status else "the plan was stamped"
        item.judge(bool(ran.status and fault), fault or "no fault", why_not)


def check(part: Part) -> None:
    with part.item("the GPU and the double", SAME) as item:
        part.need_gpu()
        v = Variant(part, "framework", VARIANTS["framework"])
        double = {"LD_LIBRARY_PATH": str(BUILD / "tests" / "doubles")}
        if not (BUILD / "tests" / "doubles" / "libcuda.so.1").exists():
            raise Failed("the double was not built")
        small = ("--unit", str(SMALL_PAGE_BYTES))
        compare(v.alone("small", *small), v.checksums("on-the-double", [], *small, **double))
        item.add("pass", "same")
    for name, options in VARIANTS.items():
        check_variant(Variant(part, name, options))
    check_rebuilds(Variant(part, "rebuilds", REBUILDING))
    check_hidden_access(part)
