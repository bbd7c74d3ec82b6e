"""Check ebbtide on a GPU. Exits 1 if an item of these parts fails, and 2 without a GPU."""

from __future__ import annotations

import argparse
import functools
import os
import shutil
import signal
import sys
import time
from pathlib import Path

from bench.common import BUILD, ROOT
from bench.gpu import (
    automatic,
    build,
    cases,
    conformance,
    driver,
    extra_checks,
    irregular,
    jobs,
    libraries,
    lifecycle,
    machine,
    queues,
    rebuilds,
    scanner,
)
from bench.gpu.process import GRACE_S, Deadline
from bench.gpu.results import Check, Results, line
from bench.gpu.scheduler import Scheduler
from bench.gpu.table import Row, Table

# With the packing, a named part takes under 8 minutes, and under 10 with the build before it.
LIMIT_S, PART_LIMIT_S = 480, 420
CLOSING_S = 2 * GRACE_S + 10  # to stop what still runs, and pack the results

# Whatever the caller has set, stock means stock.
NOT_INHERITED = (
    *("EBBTIDE_PLAN", "EBBTIDE_BUDGET", "EBBTIDE_SPOOL", "EBBTIDE_VALIDATE", "EBBTIDE_PLANNING"),
    *("EBBTIDE_SWAP", "EBBTIDE_RECOMPUTE", "PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"),
)

SIDE_BY_SIDE: dict[str, Check] = {
    "rebuilds": rebuilds.check,
    "cases": cases.check,
    **dict.fromkeys(jobs.JOBS, extra_checks.check),
    "queues": queues.check,
}
ONE_AT_A_TIME: dict[str, Check] = {
    "driver": driver.check,
    "conformance": conformance.check,
    "libraries": libraries.check,
    "scanner": scanner.check,
    "lifecycle": lifecycle.check,
    "automatic": automatic.check,
    **dict.fromkeys(irregular.GROUPS, irregular.check),
}
PARTS = [*SIDE_BY_SIDE, *ONE_AT_A_TIME]
ITEMS = ["rebuilds", *cases.CASES, *jobs.JOBS, "queues"]  # of the default run


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    about = f"all, or some of {', '.join(PARTS)} (default: up to queues, briefly)"
    parser.add_argument("parts", nargs="*", metavar="PART", help=about)
    about = "of the default run, only this case or job, rebuilds or queues; may be repeated"
    parser.add_argument("--only", action="append", choices=ITEMS, metavar="NAME", help=about)
    parser.add_argument("--bundle", type=Path, default=ROOT / "build" / "gpu-bundle")
    parser.add_argument("--home", type=Path, default=BUILD / "gpu-check", help="where it works")
    parser.add_argument("--tiny", action="store_true", help="small sizes, as always on a double")
    about = f"for each named part ({PART_LIMIT_S}), or for the whole default run ({LIMIT_S})"
    parser.add_argument("--limit", type=float, metavar="SECONDS", help=about)
    parser.add_argument("--no-build", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.parts) - {"all", "build", *PARTS}:
        parser.error(f"'{min(unknown)}' is not a part; there are all, build, {', '.join(PARTS)}")
    if options.parts and options.only:
        parser.error("--only is for the default run, so it takes no PART")
    if options.limit is not None and not options.limit > 0:
        parser.error("--limit must be above 0")
    return options


def build_check(options: argparse.Namespace) -> Check:
    bundle = None if options.no_build else options.bundle.resolve()
    return functools.partial(build.check, bundle=bundle)


def run_side_by_side(
    results: Results, options: argparse.Namespace, checks: dict[str, Check], limit_s: float
) -> Scheduler:
    """The build is one of them, since a run without ebbtide need not wait for it."""
    scheduler = Scheduler(Deadline(limit_s))
    build_limit_s = options.limit or build.LIMIT_S
    run = functools.partial(results.run, limit_s=build_limit_s, scheduler=scheduler)
    named = {"build": build_check(options), **checks}
    scheduler.side_by_side(functools.partial(run, name, check) for name, check in named.items())
    results.pack()
    return scheduler


def judge_time(scheduler: Scheduler, began: float, limit_s: float, double: bool) -> Row:
    row = Row("overall", "every run had its turn", "pass", target=f"in {limit_s:.0f} s")
    if not double:
        row.figure = f"{time.monotonic() - began:.0f} s, {scheduler.timed_s:.0f} in timed turns"
    if scheduler.deadline.missed:
        row.status, row.reason = "fail", "the time ran out; what was left is marked skip"
    return row


def run_default(results: Results, options: argparse.Namespace, began: float) -> list[Row]:
    chosen = [name for name in ITEMS if name in (options.only or ITEMS)]
    checks: dict[str, Check] = {name: jobs.check for name in chosen if name in jobs.JOBS}
    if names := [name for name in chosen if name in cases.CASES]:
        checks["cases"] = functools.partial(cases.check, names=names)
    checks |= {name: SIDE_BY_SIDE[name] for name in ("rebuilds", "queues") if name in chosen}
    limit_s = options.limit or LIMIT_S
    left_s = began + limit_s - min(CLOSING_S, limit_s / 2) - time.monotonic()
    scheduler = run_side_by_side(results, options, checks, left_s)
    return [judge_time(scheduler, began, limit_s, results.table.device.double)]


def run_named(results: Results, options: argparse.Namespace, began: float) -> list[Row]:
    names = PARTS if "all" in options.parts else options.parts
    part_limit_s, overall = options.limit or PART_LIMIT_S, []
    if checks := {name: SIDE_BY_SIDE[name] for name in names if name in SIDE_BY_SIDE}:
        limit_s = (options.limit or build.LIMIT_S) + len(checks) * part_limit_s
        scheduler = run_side_by_side(results, options, checks, limit_s)
        overall.append(judge_time(scheduler, began, limit_s, results.table.device.double))
    elif not options.no_build:
        results.run("build", build_check(options), options.limit or build.LIMIT_S)
    for name in names:
        if name in ONE_AT_A_TIME:
            results.run(name, ONE_AT_A_TIME[name], part_limit_s)
    return [*overall, extra_checks.verdict(results.table.rows)]


def main() -> int:
    began, options = time.monotonic(), parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for name in NOT_INHERITED:
        os.environ.pop(name, None)
    paths = [str(ROOT), str(ROOT / "examples"), os.environ.get("PYTHONPATH")]  # for workloads/
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    try:
        device = machine.identify()
    except machine.NoDevice as fault:
        print(f"gpu-check: there is no GPU to check: {fault}", file=sys.stderr)
        return 2
    if device.double:  # as a real driver does, and as torch and plain programs expect
        os.environ["CUDA_DOUBLE_FREE_WAITS"] = "1"
    table, home = Table(device, options.tiny or device.double), options.home.resolve()
    out = Path(os.environ.get("OUT") or home).resolve()
    results = Results(table, home, out, ["build", *PARTS])
    if not (options.parts and table.resume(home)):
        shutil.rmtree(results.work, ignore_errors=True)
    for directory in (results.work, results.out):
        directory.mkdir(parents=True, exist_ok=True)

    print(table.heading(), flush=True)
    table.forget("overall")
    try:
        overall = (run_named if options.parts else run_default)(results, options, began)
    except KeyboardInterrupt:
        results.add(Row("overall", "the check ran to its end", "fail", reason="interrupted"))
        results.pack()
        return 1
    for row in overall:
        results.add(row)
    if results.failures:  # again, since only the end of the output may be seen
        print("What failed:", *map(line, results.failures), sep="\n")
    print(f"The table has {table.tally()}. It is in {results.out / 'results.txt'}.")
    return int(bool(results.failures))


sys.exit(main())
