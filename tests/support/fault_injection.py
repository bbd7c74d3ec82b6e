"""Runs the command with tests/doubles/faults preloaded, each time in a new directory."""

import array
import os
import random
import shutil
import struct
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from support import BUILD, EBBTIDE, THOROUGH

FIXED_STEPS = BUILD / "tests" / "programs" / "fixed_steps"
FAULT_LIBRARY = BUILD / "tests" / "doubles" / "libfaults.so"
GOOD = b"a good file from an earlier day"
TIMEOUT_S = 120
NEVER = {"fault_at": 1 << 60}


@dataclass
class Outcome:
    place: Path
    status: int
    stdout: bytes
    stderr: str
    calls: int
    faults: int

    def files(self):
        return {path.name: path.read_bytes() for path in self.place.glob("out/*") if path.is_file()}


@contextmanager
def scratch_directory():
    """Outputs go in out/; swap files and temporary ones in swap/, which must end up empty."""
    place = Path(tempfile.mkdtemp(dir=Path.cwd()))
    (place / "out").mkdir()
    (place / "swap").mkdir()
    yield place
    assert not list((place / "swap").iterdir())
    shutil.rmtree(place)


def environment(place, **fault):
    (place / "counts").write_bytes(bytes(16))
    swap = str(place / "swap")
    settings = {"EBBTIDE_SWAP_DIR": swap, "TMPDIR": swap, "FAULT_COUNTS": str(place / "counts")}
    settings |= {name.upper(): str(value) for name, value in fault.items()}
    return {**os.environ, "LD_PRELOAD": str(FAULT_LIBRARY), **settings}


def attempt(place, words, **fault):
    done = subprocess.run(
        [EBBTIDE, *map(str, words)],
        cwd=place,
        env=environment(place, **fault),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=TIMEOUT_S,
    )
    counts = struct.unpack("QQ", (place / "counts").read_bytes())
    return Outcome(
        place, done.returncode, done.stdout, done.stderr.decode(errors="replace"), *counts
    )


def each(check, cases):
    """Checks every case, a few at a time, and reports the failures together."""

    def failure(case):
        try:
            return check(case)
        except (AssertionError, subprocess.TimeoutExpired) as error:
            return f"{case}: {str(error)[:600]}"

    with ThreadPoolExecutor(4) as pool:
        failures = [found for found in pool.map(failure, cases) if found]
    assert not failures, f"{len(failures)} of {len(cases)}:\n" + "\n".join(failures[:20])


def select_faults(kind, calls, sample, new_stacks):
    """Which calls fail: once, or from then on. There are too many allocations to fail all, so the
    thorough form fails the first from each call stack, and a larger sample of the rest."""
    rng = random.Random(calls)
    if kind == "full":
        chosen = {0, *(rng.randrange(calls) for _ in range(200 if THOROUGH else sample))}
        return [{"fault_at": room} for room in sorted(chosen)]
    chosen = range(1, calls + 1)
    if THOROUGH and kind == "alloc":
        chosen = sorted({*new_stacks, *rng.sample(chosen, min(calls, 200))})
    elif not THOROUGH and calls > sample:
        chosen = rng.sample(chosen, sample)
    once = [{"fault_at": call} for call in chosen]
    lasting = once[::10] if kind == "alloc" else once if kind == "write" else []
    return once + [selected | {"fault_stays": 1} for selected in lasting]


def inject_each(words, judge, kind, victim="ebbtide", sample=30, old=(), **settings):
    """Runs a command with no fault, to count its calls, and then with each fault. The files in
    `old` exist beforehand. The judge gets an outcome, and the first run's output and files."""

    def run(place, selected):
        for name in old:
            (place / "out" / name).write_bytes(GOOD)
        return attempt(place, words, fault=kind, fault_in=victim, **selected, **settings)

    with scratch_directory() as place:
        baseline = run(place, NEVER)
        assert baseline.status == 0 and baseline.calls, baseline.stderr
        expected = baseline.stdout, baseline.files()
        judge(baseline, *expected)
    injected, new_stacks = [], array.array("Q")
    if THOROUGH and kind == "alloc":  # in a run of its own, which may be slow enough to time out
        with scratch_directory() as place:
            (place / "new_stacks").touch()
            run(place, NEVER | {"fault_stacks": place / "new_stacks"})
            new_stacks.frombytes((place / "new_stacks").read_bytes())

    def check(selected):
        with scratch_directory() as place:
            outcome = run(place, selected)
            injected.append(outcome.faults > 0)
            try:
                judge(outcome, *expected)
            except AssertionError as error:
                raise AssertionError(
                    f"status {outcome.status}, {outcome.stderr!r}: {error}"
                ) from None

    each(check, select_faults(kind, baseline.calls, sample, new_stacks))
    print(
        f"{words[0]}, {kind} in {victim}: {sum(injected)} of {len(injected)} runs met their fault"
    )
    assert sum(injected) > len(injected) / 2  # threads make the count vary
