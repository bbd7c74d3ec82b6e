"""Check ebbtide on a GPU. Exits 1 if an item of these parts fails, and 2 without a GPU."""

from __future__ import annotations

import argparse
import functools
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.common import BUILD, ROOT
from bench.gpu import (
    automatic,
    build,
    conformance,
    driver,
    irregular,
    libraries,
    lifecycle,
    machine,
    models,
    pack,
    scanner,
)
from bench.gpu.part import Part
from bench.gpu.table import Row, Table

# With the packing, a part takes under 8 minutes, and under 10 with the build before it.
PART_LIMIT_S, BUILD_LIMIT_S = 420, 120

# Whatever the caller has set, stock means stock.
NOT_INHERITED = (
    *("EBBTIDE_PLAN", "EBBTIDE_BUDGET", "EBBTIDE_SPOOL", "EBBTIDE_VALIDATE", "EBBTIDE_PLANNING"),
    *("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"),
)

PARTS: dict[str, Callable[[Part], None]] = {
    "driver": driver.check,
    "conformance": conformance.check,
    **dict.fromkeys(models.MODELS, models.check),
    "libraries": libraries.check,
    "scanner": scanner.check,
    "lifecycle": lifecycle.check,
    "automatic": automatic.check,
    **dict.fromkeys(irregular.GROUPS, irregular.check),
}


@dataclass
class Check:
    table: Table
    home: Path  # holds the table between runs, since `out` may be emptied
    out: Path
    failed: bool = False

    @property
    def work(self) -> Path:
        return self.home / "work"

    def save(self) -> None:
        for directory in {self.home, self.out}:
            self.table.save(directory)

    def add(self, row: Row) -> None:
        self.table.rows.append(row)
        self.failed |= row.status == "fail"
        self.save()
        said = "; ".join(filter(None, (row.figure, row.reason)))
        print(f"  {row.status.replace('fail', 'FAIL')}  {row.item}: {said}", flush=True)

    def run(self, name: str, check: Callable[[Part], None], limit_s: float) -> None:
        print(name, flush=True)
        directory = self.work / name
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        self.table.forget(name)
        part = Part(name, directory, limit_s, self.table.device.double, self.table.tiny, self.add)
        with part.item("the whole part"):
            check(part)
        self.table.seconds[name] = round(time.monotonic() - part.began)
        pack.compress_traces(directory)
        self.pack()

    def pack(self) -> None:
        pack.pack_logs(self.work, self.out)
        traces = sorted(self.work.glob("*/*.db.gz"))
        traces.sort(key=lambda path: path.parent.name not in models.MODELS)
        self.table.forget("packing")
        for path in pack.pack_traces(traces, self.out):
            reason = f"no room in the archives; it is in {path.parent}"
            self.table.rows.append(Row("packing", path.name, "skip", reason=reason))
        self.save()


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--bundle", type=Path, default=ROOT / "build" / "gpu-bundle")
    parser.add_argument("--home", type=Path, default=BUILD / "gpu-check", help="where it works")
    parser.add_argument("--tiny", action="store_true", help="small sizes, as always on a double")
    parser.add_argument("--limit", type=float, metavar="SECONDS", help="for each part")
    parser.add_argument("--no-build", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.parts) - {"build", *PARTS}:
        parser.error(f"'{min(unknown)}' is not a part; there are build, {', '.join(PARTS)}")
    return options


def main() -> int:
    options = parse()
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
    table = Table(device, options.tiny or device.double)
    home = options.home.resolve()
    check = Check(table, home, Path(os.environ.get("OUT") or home).resolve())
    if not (options.parts and table.resume(home)):
        shutil.rmtree(check.work, ignore_errors=True)
    for directory in (check.work, check.out):
        directory.mkdir(parents=True, exist_ok=True)

    print(table.heading(), flush=True)
    try:
        if not options.no_build:
            building = functools.partial(build.check, bundle=options.bundle.resolve())
            check.run("build", building, options.limit or BUILD_LIMIT_S)
        for name in options.parts or PARTS:
            if name != "build":
                check.run(name, PARTS[name], options.limit or PART_LIMIT_S)
    except KeyboardInterrupt:
        check.add(Row("overall", "the check ran to its end", "fail", reason="interrupted"))
        check.pack()
        return 1
    table.forget("overall")
    print("overall")
    check.add(models.verdict(table.rows))
    print(f"The table has {table.tally()}. It is in {check.out / 'results.txt'}.")
    return int(check.failed)


sys.exit(main())
