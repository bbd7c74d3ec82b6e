"""`plan --place search` on buffer lists, beside SuperMalloc and SmartPool."""

from __future__ import annotations

import csv
import json
import math
import multiprocessing
import random
import statistics
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bench import buffer_lists
from bench.common import BUILD, MIB, ROOT, SHARED, NoFitError, check, run, timed

JUDGE = SHARED / "tools" / "judge.py"
PEER = BUILD / "supermalloc"
PEER_PACKAGE = "omnimalloc==1.0.0"
CAPACITY = 1_048_576
ROUNDS = 5  # of a timing that is short or noisy
TILINGS = 20
LOOSER = {"somas_pangu_2.6B": 1.005}


@dataclass
class Result:
    height: int  # 0 if there is none
    seconds: float
    load: int = 0
    peak_bytes: int = 0

    def describe(self, load: int) -> str:
        height = f"{self.height / load:.6f}" if self.height else "nothing"
        return f"{height} in {self.seconds:.2f} s"


def install_peer() -> None:
    done = PEER / PEER_PACKAGE
    if not done.exists():
        print(f"  Installing {PEER_PACKAGE} into {PEER}, with pip", flush=True)
        run(sys.executable, "-m", "venv", PEER)
        run(PEER / "bin" / "python", "-m", "pip", "install", PEER_PACKAGE)
        done.touch()


def supermalloc(path: Path, seconds: float, *capacity: int) -> Result:
    """It cannot be interrupted while it sets up, so it is stopped 10 s after its time."""
    command = [PEER / "bin" / "python", "-I", ROOT / "bench" / "supermalloc.py", path, seconds]
    try:
        height, taken = run(*command, *capacity, timeout=seconds + 10).split()
    except subprocess.TimeoutExpired:
        return Result(0, seconds + 10)
    return Result(int(height), float(taken))


def plan(path: Path, *options: str, place: str = "search") -> Result:
    """Times the whole command. The height and the load are the judge's."""
    seconds, peak_bytes = timed(
        "plan", str(path), "--place", place, "--json", *options, to="p.json"
    )
    figures = json.loads(run(sys.executable, JUDGE, path, "p.json"))
    return Result(figures["footprint_bytes"], seconds, figures["peak_load_bytes"], peak_bytes)


def fit(path: Path, seconds: float, seed: int = 0) -> Result:
    try:
        found = plan(path, f"--budget={CAPACITY}", f"--time-limit={seconds}s", f"--seed={seed}")
    except NoFitError:
        return Result(0, seconds)
    return found if found.height <= CAPACITY else Result(0, found.seconds)


def write(path: Path, buffers: Iterable[buffer_lists.Buffer]) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(("id", "lower", "upper", "size"))
        writer.writerows((i, *buffer) for i, buffer in enumerate(buffers))
    return path


def shuffled_copy(path: Path, seed: int) -> Path:
    """Shuffles the rows, and for an odd seed runs time backwards."""
    with path.open() as file:
        rows = [(int(r["lower"]), int(r["upper"]), int(r["size"])) for r in csv.DictReader(file)]
    end = max(upper for _, upper, _ in rows)
    if seed % 2:
        rows = [(end - upper, end - lower, size) for lower, upper, size in rows]
    random.Random(seed).shuffle(rows)
    return write(Path(f"{path.stem}.{seed}.csv"), rows)


def compare(what: str, paths: list[Path], seconds: float) -> None:
    ours = [fit(path, seconds, seed) for seed, path in enumerate(paths)]
    theirs = [supermalloc(path, seconds, CAPACITY) for path in paths]
    search, peer = (
        f"{sum(r.height > 0 for r in results)} in {sum(r.seconds for r in results):.2f} s"
        for results in (ours, theirs)
    )
    print(f"  {len(paths)} {what}, {seconds} s each: search fits {search}, SuperMalloc {peer}")


def measure_challenging(paths: list[Path]) -> bool:
    ours_s = theirs_s = 0.0
    all_fit = True
    for path in paths:
        rounds = [(fit(path, 5, seed), supermalloc(path, 5, CAPACITY)) for seed in range(ROUNDS)]
        all_fit &= all(ours.height for ours, _ in rounds)
        search_s = statistics.median(ours.seconds for ours, _ in rounds)
        peer_s = statistics.median(theirs.seconds for _, theirs in rounds)
        ours_s, theirs_s = ours_s + search_s, theirs_s + peer_s
        print(
            f"    {path.stem}: search {1000 * search_s:.1f} ms, SuperMalloc {1000 * peer_s:.0f} ms;"
            f" smartpool needs {plan(path, place='smartpool').height / CAPACITY:.3f} of the budget"
        )
    met = check(
        f"all fit {CAPACITY}, 3 times faster than SuperMalloc (medians of {ROUNDS} seeds)",
        f"{ours_s:.3f} s against {theirs_s:.3f} s, {theirs_s / ours_s:.1f} times",
        all_fit and 3 * ours_s <= theirs_s,
    )
    compare("shuffled and mirrored copies", [shuffled_copy(p, s) for p in paths for s in (1, 2)], 2)
    tilings = [write(Path(f"{s}.csv"), buffer_lists.tiling(CAPACITY, s)) for s in range(TILINGS)]
    compare("generated tilings", tilings, 1)
    return met


def measure_model(path: Path) -> bool:
    name = path.name.partition(".csv")[0]
    most = LOOSER.get(name, 1.001)
    ours = plan(path, "--time-limit=2s")
    return check(
        f"{name}, {most} of max load with 2 s",
        f"{ours.describe(ours.load)} (SuperMalloc {supermalloc(path, 2).describe(ours.load)},"
        f" smartpool {plan(path, place='smartpool').describe(ours.load)})",
        ours.height <= most * ours.load,
    )


def write_training(count: int, layers: int) -> Path:
    """In a process of its own, since a command's peak memory starts from its parent's."""
    path = Path(f"{count}.csv")
    child = multiprocessing.get_context("fork").Process(
        target=lambda: write(path, buffer_lists.training(count, layers))
    )
    child.start()
    child.join()
    return path


def measure_million(name: str, few_layers: int, many_layers: int) -> bool:
    small, large = write_training(100_000, few_layers), write_training(1_000_000, many_layers)
    tenth, ours, baseline = plan(small), plan(large), plan(large, place="smartpool")
    met = check(
        f"a million buffers of {name}, 1.02 of max load in 10 s and 1 GiB",
        f"{ours.describe(ours.load)}, {ours.peak_bytes // MIB} MiB (smartpool"
        f" {baseline.describe(ours.load)}; 100,000: {tenth.describe(tenth.load)})",
        ours.height <= 1.02 * ours.load and ours.seconds <= 10 and ours.peak_bytes <= 1024 * MIB,
    )
    # Growth needs equal work at both sizes. Left alone, a search ends by luck or by the clock.
    once = ("--place=search", "--json", "--time-limit=1us")
    rounds = [[timed("plan", str(p), *once)[0] for p in (small, large)] for _ in range(ROUNDS)]
    small_s, large_s = (statistics.median(times) for times in zip(*rounds, strict=True))
    most = 10 * math.log(1_000_000) / math.log(100_000)
    return met & check(
        f"  its first pass alone, at most {most:.0f} times as long as on 100,000",
        f"{large_s:.2f} s against {small_s:.3f} s, {large_s / small_s:.1f} times",
        large_s <= most * small_s,
    )


def measure() -> bool:
    if not JUDGE.exists():
        print(f"  skipped: the buffer lists and the judge are not in {SHARED}")
        return True
    install_peer()
    paths = sorted((SHARED / "data" / "placement").glob("*.csv*"))
    challenging = [path for path in paths if path.name.startswith("challenging")]
    met = measure_challenging(challenging)
    for path in paths:
        met &= path in challenging or measure_model(path)
    met &= measure_million("many steps", 48, 48)
    return met & measure_million("a deep model", 200, 2000)
